galaxy_info:
  author: The instinct.acceptance maintainers
  description: Runs the tests that AMD accepts as supplemental evidence.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
