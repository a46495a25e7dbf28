minor_changes:
  - JSON Schemas for verdict.json, the records and profiles are in ``schemas/``.
