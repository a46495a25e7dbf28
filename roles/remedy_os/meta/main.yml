galaxy_info:
  author: The instinct.acceptance maintainers
  description: Applies the profile's OS settings, live and for later boots.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
