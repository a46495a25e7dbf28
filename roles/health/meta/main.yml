galaxy_info:
  author: The instinct.acceptance maintainers
  description: Checks the GPUs, their links and error counters, and the kernel log.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
