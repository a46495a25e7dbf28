minor_changes:
  - The finance kernels take fewer instructions. Stored results still count. A site that set ``baseline_ms`` needs a new baseline for new runs.
  - A node's GPUs run ``lmm``, ``barrier`` and ``binomial`` at the same time. ``finance_bench`` returns ``concurrent_gpus``.
bugfixes:
  - Samples, CPER records or NIC counters that are lost in a fabric job leave the node without a pass until the traffic has run again.
