---
minor_changes:
  - gpu_facts - a new module that sets the fact ``instinct`` to the inventory of the GPUs, and only reads.
bugfixes:
  - A ROCm version that cannot be read no longer excuses a missing error count.
  - A kernel message that says uncorrectable or fatal is never sorted as a corrected error.
  - log.driver warns of a notice that holds one of the guide's four words, where it had given unknown.
  - The job queue of a Dell BMC is read even if the BMC does not show or link its pending BIOS settings.
