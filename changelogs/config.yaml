title: instinct.acceptance
changes_file: changelog.yaml
changes_format: combined
changelog_filename_template: ../CHANGELOG.rst
changelog_filename_version_depth: 0
changelog_nice_yaml: true
keep_fragments: false
notesdir: fragments
use_fqcn: true
prelude_section_name: release_summary
prelude_section_title: Release Summary
sections:
  - [major_changes, Major Changes]
  - [minor_changes, Minor Changes]
  - [security_fixes, Security Fixes]
  - [bugfixes, Bugfixes]
