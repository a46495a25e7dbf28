"""AMD's own amd-smi on a simulated node: its CLI and its Python binding, over a stand-in for its C library.

This proves options, envelopes and keys. The values, and what the C library does, are still the simulator's.
"""

import os
import shutil
from pathlib import Path

import pytest

from extensions.simulator.standin import install

UNPACKED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "instinct-acceptance/amd-smi"
PLACES = {"amdsmi_cli": "opt/rocm/libexec/amdsmi_cli", "amdsmi": "opt/rocm/share/amd_smi/amdsmi"}


def use_real_amd_smi(node):
    """Replace the node's amd-smi. All that it needs is copied into the node, which may be running in the rig."""
    if not (UNPACKED / "amdsmi_cli").is_dir():
        reason = UNPACKED / "unavailable"
        pytest.skip(reason.read_text().strip() if reason.exists() else "run .ci/install-amd-smi.sh first")
    for name, place in PLACES.items():
        shutil.copytree(UNPACKED / name, node / place, dirs_exist_ok=True)
    here = Path(__file__).parent
    node.write("sim/lib/amd_smi_library.py", (here / "amd_smi_library.py").read_bytes())
    node.write("sim/lib/simulator/subjects/real_amd_smi.py", (here / "launcher.py").read_bytes())
    install(node, "real_amd_smi", "opt/rocm/bin/amd-smi")
    return node
