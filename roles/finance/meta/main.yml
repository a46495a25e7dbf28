galaxy_info:
  author: The instinct.acceptance maintainers
  description: Validates and times four FP64 finance workloads on each GPU.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
