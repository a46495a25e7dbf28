bugfixes:
  - A plan no longer rests after a step whose tool is not installed.
