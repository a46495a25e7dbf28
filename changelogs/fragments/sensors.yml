minor_changes:
  - Every GPU is sampled during each load. ``gpu.throttling`` and ``gpu.thermal`` judge the samples, and the report plots them.
  - The load modules return ``sensors``, and fail on a new uncorrected CPER record. Vendor bundles hold the records and their AFIDs.
  - The ``status`` playbook names the hottest GPU.
  - The simulator has sensors, a thermal model and CPER records, with faults for each.
bugfixes:
  - A test is no pass for a GPU that never worked in it, or whose power cap was lowered during it.
