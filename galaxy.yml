namespace: instinct
name: acceptance
version: 1.1.0
readme: README.md
authors:
  - The instinct.acceptance maintainers
description: Acceptance testing for AMD Instinct servers, from prerequisites to a verdict for every node.
license:
  - GPL-3.0-or-later
tags: [infrastructure, linux, tools, amd, gpu, rocm, hpc]
dependencies: {}
repository: https://example.org/instinct/acceptance
build_ignore:
  - ".*"
  - "*.tar.gz"
  - acceptance-captures
  - acceptance-results
  - accept.yml
  - prepare.yml
  - remediate.yml
  - ansible.cfg
  - benchmarks
  - build
  - cluster
  - collections
  - Makefile
  - pyproject.toml
  - requirements
  - scripts
  - tests
  - "*/__pycache__"
