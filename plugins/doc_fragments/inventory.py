# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  subsets:
    description:
      - What to read. V(static), V(firmware), V(idle) and V(counters) come from amd-smi.
      - V(hardware) and V(network) were added in 1.1.0. They are read side by side with the GPUs.
    type: list
    elements: str
    choices:
      [all, jobs, host, tools, bios, os_settings, hardware, network, pci, static, firmware, idle, counters, kernel_log]
    default: [all]
  timeout_s:
    description: How long each call of a tool may take. A tool that hangs is not called again.
      ipmitool gets five times as long.
    type: float
    default: 60
  programs:
    description: Programs to look for, each with a list of places. A place is a path, a pattern, or a plain name.
    type: dict
    default: {}
  scripts:
    description: Paths of files whose digests are wanted, such as a script that sets a test's variables.
    type: list
    elements: str
    default: []
"""
