minor_changes:
  - The inventory's subset ``hardware`` reads CPUs, DIMMs, NVMe drives, power supplies, EDAC and the BMC's event log, side by side with the GPUs.
  - The checks ``host.dimms``, ``host.nvme``, ``host.power`` and ``host.event_log`` judge them.
    Without their programs they are listed as not verified, unless ``required``.
  - CPUs, DIMMs, drives, supplies and transceivers are parts in the ledger, so replacing one closes its fault.
  - Work on a CPU, DIMM, drive or supply, or a repair of ``memory.total``, does not repeat the GPUs' tests.
