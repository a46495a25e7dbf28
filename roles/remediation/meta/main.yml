galaxy_info:
  author: The instinct.acceptance maintainers
  description: Sequences the remedies for remediate.yml and rollback.yml.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
