minor_changes:
  - gpu_inventory - amd-smi's commands run side by side, after ``amd-smi list``.
