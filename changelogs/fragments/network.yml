minor_changes:
  - New checks ``nic.firmware``, ``nic.qos``, ``nic.routing``, ``fabric.mesh`` and ``fabric.cabling``. The fabric stage writes ``cabling.csv``.
  - The subset ``network`` of ``gpu_inventory`` lists the network cards and their transceivers, and ``nic_inventory`` returns each RoCE port's ``settings``.
  - An RDMA port whose link goes down during a load test fails that test.
  - Backend NICs with mixed firmware now fail, under ``nic.firmware``.
