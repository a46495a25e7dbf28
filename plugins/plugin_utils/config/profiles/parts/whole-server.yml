# Requires what the other profiles judge only where a node can show it: the host's parts, the network and the order.
stages: [prerequisites, health, host, burn_in, performance, fabric]
checks:
  order.parts:
    enabled: true
  host.dimms:
    required: true
  host.nvme:
    required: true
    sold_as_new: true
  host.power:
    required: true
  host.event_log:
    required: true
  os.multi_rail:
    enabled: true
  nic.firmware:
    required: true
  nic.qos:
    required: true
  nic.routing:
    required: true
  fabric.mesh:
    required: true
  fabric.cabling:
    required: true
