minor_changes:
  - Each plan begins with a trial of its tools, of at most five minutes. ``acceptance_trial=false`` leaves it out.
  - Stored output that was not understood is parsed again whenever it is judged, so an upgrade needs no new load.
  - The ``capture`` playbook records a node, masked, for a replay through ``acceptance_sysroot``.
  - >-
    The fabric stage makes a temporary ssh key where nodes do not trust each other.
    ``acceptance_fabric_job_key=false`` forbids that.
  - The fabric stage sets RCCL's interface and NIC variables, and perftest's dma-buf, queue pairs and traffic class.
  - "``tools.installed`` warns of each missing program that a later stage needs."
  - GPU checks judge retired pages, xGMI rate and width, and PCIe replays.
bugfixes:
  - RCCL runs between nodes work under Open MPI 5, and with fully qualified names, ``docker0`` and unroutable rails.
  - A GPU whose error reporting is off fails, and a counter that reads ``N/A`` no longer passes.
  - A GPU hang or memory fault in RCCL fails, and a failed run quotes the line that decided it.
  - A failure that AGFHC reports in any of its places counts. A pass no longer needs its rows and records to line up.
  - The kernel log checks count events instead of lines, know more faults, and survive a wrapped ring buffer.
  - RVS is found where its current packages install it, and amd-smi of ROCm 6 is understood.
  - A busy BMC is asked again, a change that it accepts for later is followed, and ``Bios/SD`` is found.
  - A restarted unit keeps its job's results, and a strategy that lets hosts run ahead is refused.
