minor_changes:
  - A step of a plan is reported once the rest after it is over, and a plan calls amd-smi about half as often.
  - The simulator's journal keeps earlier boots.
security_fixes:
  - Passwords and tokens on the kernel's command line are masked on the node, in facts, log lines and tools' output.
bugfixes:
  - A fault in the rest between two steps fails the step before it, and no further load starts.
  - A fault that is followed by a crash is kept, and waiving ``reboot`` does not excuse it.
  - A job that is collected after a reboot brings the faults that were logged since it ended.
  - Each node of a fabric job is watched, and ``fabric.node_errors`` keeps its faults and crashes through a reboot.
  - A NIC that was swapped voids the fabric tests, also in a run without that stage.
  - A link that slows or narrows under load fails the step, as do more PCIe retries than ``max_retries``.
