minor_changes:
  - >-
    The playbook and role ``prepare`` install the test tools that the profile and stages need, from packages, pinned
    sources or files named in ``acceptance_tool_sources``. ``accept`` looks in ``/opt/instinct-acceptance`` first, and the
    report says what each tool there was built from.
  - The simulator has the fault ``no_tools``, stand-in package managers, and stand-in sources in the fleet's ``sources/``.
