minor_changes:
  - With ``acceptance_in_service``, a run starts no load, takes busy GPUs for normal and updates for drift, and fails only for what has newly gone wrong.
  - The playbook ``signoff`` leaves a record in ``acceptance_dir``, and ``node.drift`` compares a node with its latest sign-off.
