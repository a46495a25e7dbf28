galaxy_info:
  author: The instinct.acceptance maintainers
  description: Checks each node's NICs, then tests RDMA and RCCL between the healthy nodes.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
