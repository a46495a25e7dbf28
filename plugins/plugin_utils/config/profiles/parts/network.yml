checks:
  nic.firmware:
    source: This collection's rule; AMD's guide names no version, and NICs with different ones may not work together
