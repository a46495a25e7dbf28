# A delivery is held to its order once it has `acceptance_order`, enabled or not. Enabled, it must have one.
checks:
  order.parts:
    source: The buyer's packing list
    enabled: false
