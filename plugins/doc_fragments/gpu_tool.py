# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  gpus:
    description: The number of GPUs. The outcome is V(unknown) unless there are exactly as many and each reports.
    type: int
    default: 8
  path:
    description: The program, if it is not in one of the usual folders.
    type: str
  timeout_s:
    description: The run is ended after this time, and its outcome is V(unknown).
    type: float
    default: 14400
notes:
  - GPUs are named by PCI address, whatever numbering the tool uses.
  - The tool is not started on partitioned GPUs, or where a variable such as E(HIP_VISIBLE_DEVICES) renumbers them.
"""
