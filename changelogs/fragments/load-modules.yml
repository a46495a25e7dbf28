minor_changes:
  - >-
    The load modules return ``hardware_faults`` and ``problem_codes``, as do the step results of ``test_plan``.
    They warn when the error counters or the kernel log could not be read.
  - rccl_perf - returns its headline figure as ``busbw_gbps``, with ``busbw_size_bytes``.
  - test_plan - fails with ``error_code=no_such_job`` for a job that is not on the node.
bugfixes:
  - >-
    A load module fails when the hardware showed a fault during its run, even if the tool passed.
    ``fail_on_hardware_faults=false`` turns that off.
  - A step is ``unknown`` if a fatal counter that the node shows at rest could not be read as the step began.
  - Stored AGFHC output no longer passes on one ``results.json`` when the node could not read another.
  - An earlier summary line of AGFHC that counts too few tests gives a warning.
