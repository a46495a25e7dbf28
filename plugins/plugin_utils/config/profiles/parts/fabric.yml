# The fabric stage. Edition 2025 does not require it, and its perftest figures were later withdrawn, so both editions
# use those of 2026-07.
checks:
  nic.topology:
    source: docs/network of 2026-07-10
    order: 1
  nic.ports:
    source: docs/network/validation.md of 2026-07-10
    order: 2
    min_gbit_s: 400
  nic.pcie_link:
    source: This collection's rule, as AMD's Cluster Validation Suite expects
    order: 3
    speed_gts: 32
    width: 16
  nic.verbs:
    source: This collection's rule
    order: 4
  nic.mtu:
    source: This collection's rule
    order: 5
    active_mtu: 4096
  nic.gid:
    source: This collection's rule
    order: 6
  nic.acs:
    source: docs/network/validation.md of 2026-07-10
    order: 7
  nic.qos:
    source: docs/network/nic-installation.md of 2026-07-10
    order: 8
  nic.routing:
    source: docs/network/configuration.md of 2026-07-10
    order: 9
  fabric.cabling:
    source: This collection's rule; a rail on another switch than its peers' sends its traffic through the spine
    order: 9.5
  fabric.launch:
    source: docs/network/validation.md of 2026-07-10
    order: 10
  fabric.mesh:
    source: docs/network/validation.md of 2026-07-10; the full MTU is this collection's rule
    order: 15
  fabric.rdma_loopback:
    source: docs/network/rdma-benchmarking.md of 2026-07-10
    order: 20
    min_gbit_s: 390
  fabric.rdma_host:
    source: docs/network/rdma-benchmarking.md of 2026-07-10
    order: 30
    min_gbit_s: 770
  fabric.rdma_gpu:
    source: docs/network/rdma-benchmarking.md of 2026-07-10
    order: 40
    min_gbit_s: 770
  fabric.rccl_pairs:
    source: docs/network/validation.md of 2026-07-10
    order: 50
    min_busbw_gbps: 350
    timeout_s: 600
  fabric.rccl_groups:
    source: This collection's rule; the guide has no figure for more than two nodes
    order: 60
  fabric.rccl_cluster:
    source: docs/network/validation.md of 2026-07-10, which has no figure for more than two nodes
    order: 70
  fabric.rccl_config:
    source: The site's own file, named in acceptance_rccl_config
    order: 75
    enabled: false
  fabric.rdma_soak:
    source: docs/index.md of 2026-07-10
    order: 80
    enabled: false
    programs: [ib_write_bw, ib_send_bw, ib_write_lat, ib_send_lat, ib_read_lat]
    duration_s: 7200
  fabric.rccl_soak:
    source: docs/index.md of 2026-07-10
    order: 90
    enabled: false
    collectives: [all_reduce, all_gather, scatter, gather, reduce_scatter, sendrecv, alltoall, alltoallv]
    duration_s: 36000
  fabric.node_errors:
    source: This collection's rule
    order: 98
  nic.counters:
    source: This collection's rule
    order: 99
