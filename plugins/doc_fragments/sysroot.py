# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  sysroot:
    description:
      - Take the node's files and programs from under this folder, and from nowhere else.
      - Meant for simulated nodes. Results are then marked as simulated.
    type: path
  tool_folders:
    description:
      - Folders to search for programs before those of the role C(prepare), C(/opt/rocm/bin), C(/opt/amd/agfhc),
        C(/opt/rccl-tests/build) and the system's own.
    type: list
    elements: str
    default: []
"""
