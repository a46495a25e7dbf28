argument_specs:
  main:
    short_description: Run the selected acceptance stages and give each node a verdict
    options:
      acceptance_profile:
        description: >-
          A shipped profile, or a YAML file that extends one.
        type: str
        default: mi355x
      acceptance_overrides:
        description: >-
          Changes to limits, by check id. Each appears in the report.
        type: dict
      acceptance_stages:
        description: >-
          The stages to run, as a list or comma-separated. By default those that the profile requires.
        type: raw
      acceptance_dir:
        description: >-
          Where records and reports are kept, on the controller.
        type: path
        default: acceptance-results
      acceptance_gate:
        description: >-
          Whether a node that did not pass fails the play.
        type: bool
        default: true
      acceptance_sysroot:
        description: >-
          Take the node's files and programs from under this folder. Results are then labelled simulated.
        type: str
      acceptance_group:
        description: >-
          The peers that a node is compared and listed with. By default its innermost inventory group.
        type: str
      acceptance_waivers:
        description: >-
          Each with check, reason, owner, expires and optionally subject.
        type: raw
      acceptance_attestations:
        description: >-
          Each with check, file, owner and statement, for a requirement that this collection does not run.
        type: raw
      acceptance_retired:
        description: >-
          Hosts on record that no longer count in the verdict.
        type: raw
      acceptance_force:
        description: >-
          Run every selected load test again, also those that have a valid result.
        type: bool
        default: false
      acceptance_wait:
        description: >-
          Wait for the load tests. Otherwise they are started, and a later run collects them.
        type: bool
        default: true
      acceptance_poll_seconds:
        description: >-
          The longest pause between two looks at running tests.
        type: float
        default: 300
      acceptance_grace_seconds:
        description: >-
          How long a node under test may stay silent before it counts as unreachable.
        type: float
        default: 1800
      acceptance_tool_folders:
        description: >-
          More folders in which to look for AMD's tools.
        type: raw
      acceptance_tool_timeout_seconds:
        description: >-
          How long one call of amd-smi or lspci may take.
        type: float
        default: 60
      acceptance_bmc:
        description: >-
          The node's BMC, as address, username and password. With it, the BIOS and the BMC's firmware are checked.
        type: raw
      acceptance_bios_attributes:
        description: >-
          The site's own names of BIOS attributes, by vendor and setting.
        type: dict
