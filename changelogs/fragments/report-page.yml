minor_changes:
  - In ``report.html``, evidence opens at the line that decided a finding, also when the head node holds it and when the file is sent alone.
  - The report works on a phone, by keyboard and in a dark theme. Its address holds the filter, the node and the open evidence.
  - The report draws the RCCL curves of slow pairs, and its table of pairs gives the worst rail and the kind of memory.
bugfixes:
  - The printed report left out repaired nodes, and could part the signature lines from the waivers and digests.
  - The report's list of serial numbers shifted the GPUs after an empty slot. It now has a column for each slot.
