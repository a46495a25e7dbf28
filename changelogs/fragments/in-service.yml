minor_changes:
  - With ``acceptance_in_service``, a run starts no load, takes busy GPUs for normal and updates for drift, and fails only for what has newly gone wrong.
  - The module ``gpu_inventory`` gains ``earlier_boot``.
  - The check ``node.drift`` also names another CPU, DIMM, drive, supply, NIC or transceiver, and tells of a replaced or missing GPU once.
  - The playbook ``signoff`` leaves a record in ``acceptance_dir``, and ``node.drift`` compares a node with its latest sign-off.
