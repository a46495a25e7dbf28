galaxy_info:
  author: The instinct.acceptance maintainers
  description: Puts load on the host's memory, CPUs and drives.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
