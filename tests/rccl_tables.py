"""Synthetic rccl-tests output, laid out as the 2025 builds print it."""

from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Completed
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.rccl.completeness import assess
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.rccl.request import (
    IN_PLACE_UNCHECKED,
    SPLITS_BUFFER,
    Request,
)

HEADER = """#
#                                    out-of-place                       in-place
#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong
#   (B)  (elements)                (us) (GB/s) (GB/s)         (us) (GB/s) (GB/s)
"""
FOOTER = "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 120.5\n"


def table(request=None, peak=400.0, changed=None):
    """`changed` maps a requested size to the bus bandwidth to print for it."""
    request = request or Request()
    lines = [f"# nThread 1 nGpus 8 warmup iters: 5 iters: {request.iterations or 20} agg iters: 1 validation: 1"]
    for rank in range(request.ranks):
        node, device = divmod(rank, request.gpus)
        lines.append(f"#  Rank {rank} Group  0 Pid 71 on gpu-{node} device {device} [0000:{device}5:00] AMD Instinct")
    lines.append(HEADER.rstrip())
    for asked in request.sizes:
        size = asked - asked % (16 * request.ranks) if request.collective in SPLITS_BUFFER else asked
        busbw = (changed or {}).get(asked, peak * size / (size + 8e6))
        time_us = size * 1.75 / busbw / 1e3 if busbw else 1
        half = f"{time_us:.2f} {busbw / 1.75:.2f} {busbw:.2f}"
        in_place_wrong = "N/A" if request.collective in IN_PLACE_UNCHECKED else "0"
        lines.append(f"  {size} {size // 4} float sum -1  {half} 0  {half} {in_place_wrong}")
    return "\n".join(lines) + "\n" + FOOTER


def result_of(text, request=None, exit_code=0, cut_short=""):
    request = request or Request()
    return assess(request, Completed([request.program], exit_code, text, cut_short=cut_short))
