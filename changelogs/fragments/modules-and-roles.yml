minor_changes:
  - The ``findings`` filter judges a module's result by a profile, and ``gpu_facts`` returns the inventory as a fact.
  - The action groups ``instinct.acceptance.node`` and ``instinct.acceptance.bmc`` serve ``module_defaults``.
  - "``rccl_perf`` returns its headline figure as ``busbw_gbps``."
  - The load modules return ``problem_codes``, and ``test_plan`` fails with ``error_code=no_such_job`` for a missing job.
  - "``--list-tasks`` and ``--list-tags`` show the stages, and a playbook that imports ``accept`` may use tags of its own."
  - A role in another play prints only its own stages and hosts, and a wait prints only what changed.
  - "``schemas/`` has JSON Schemas for ``verdict.json``, records and profiles."
bugfixes:
  - >-
    A load module fails if the hardware shows a fault while it runs, such as a new uncorrectable ECC error, and returns
    ``hardware_faults``. With ``fail_on_hardware_faults=false`` it only returns them.
  - A step is ``unknown`` if a fatal counter that the node shows at rest could not be read as the step began.
  - A kernel message that says uncorrectable or fatal is never sorted as a corrected error.
  - The job queue of a Dell BMC is read even if the BMC does not show or link its pending BIOS settings.
