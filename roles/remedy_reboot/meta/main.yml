galaxy_info:
  author: The instinct.acceptance maintainers
  description: Reboots an idle node, with consent, if a remedy is waiting for it.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
