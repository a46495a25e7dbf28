galaxy_info:
  author: The instinct.acceptance maintainers
  description: Installs the test tools that the profile and stages need.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
