galaxy_info:
  author: The instinct.acceptance maintainers
  description: Runs the selected acceptance stages and gives each node a verdict.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
