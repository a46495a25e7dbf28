galaxy_info:
  author: The instinct.acceptance maintainers
  description: Runs the profile's burn-in on every healthy node at once.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
