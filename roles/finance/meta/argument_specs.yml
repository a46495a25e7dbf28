argument_specs:
  main:
    short_description: Run the finance benchmark alone
    description:
      - Validates and times four FP64 finance workloads on each GPU.
      - Takes all variables of the role instinct.acceptance.acceptance, except acceptance_stages.
    options:
      acceptance_profile:
        description: >-
          A shipped profile, or a YAML file that extends one.
        type: str
        default: mi355x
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
