minor_changes:
  - >-
    With ``acceptance_training_image`` or ``acceptance_training_python``, the JAX training of edition 2026-07 runs as a
    watched step on each node and across the cluster. Without either it is attested, as before.
  - The simulator has Docker and MaxText, with faults such as a NaN loss, a straggler and a fallback to TCP.
