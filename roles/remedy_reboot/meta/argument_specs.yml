argument_specs:
  main:
    short_description: Reboot an idle node, if acceptance_reboot allows it
    options:
      remedy_reboot_needed:
        description: Whether the node needs a reboot. By default, whether an earlier remedy role said so.
        type: bool
