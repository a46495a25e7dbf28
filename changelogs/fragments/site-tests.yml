minor_changes:
  - >-
    ``acceptance_site_tests`` runs a site's own commands as watched steps, each with a deadline, a pattern that must
    appear, and figures with limits.
  - >-
    Each failure in ``verdict.json`` has ``mended_by``. A node that has failed only in its image or settings gets the
    advice to run ``prepare`` or ``remediate``, and no longer a vendor bundle.
  - >-
    The report draws training's speed, step times and losses. A node whose losses depart from those of its peers gets
    a warning.
