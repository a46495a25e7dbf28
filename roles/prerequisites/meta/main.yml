galaxy_info:
  author: The instinct.acceptance maintainers
  description: Checks the operating system, ROCm, kernel arguments, memory, tools, BIOS and firmware.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
