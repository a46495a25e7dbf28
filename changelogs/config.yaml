title: instinct.acceptance
changes_file: changelog.yaml
changes_format: combined
keep_fragments: false
notesdir: fragments
use_fqcn: true
prelude_section_name: release_summary
prelude_section_title: Release Summary
sections:
  - [major_changes, Major Changes]
  - [minor_changes, Minor Changes]
  - [bugfixes, Bugfixes]
