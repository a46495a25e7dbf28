galaxy_info:
  author: The instinct.acceptance maintainers
  description: Stages the profile's kernel arguments for the next boot.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
