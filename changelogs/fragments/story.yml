minor_changes:
  - The reports tell each node's history, with its faults, both serials of each replaced part, repairs, waivers and re-tests.
  - Each result names its parts by slot, address and serial, or lists its suspects.
  - The file ``results.csv`` gains the columns ``finding``, ``parts``, ``suspects``, ``blocked_by`` and ``expired_waiver``.
  - Checks that another one blocks are folded under it, and an expired waiver is shown beside its failure.
  - The log folder of an AGFHC recipe that did not pass is fetched into the record and the vendor's bundle, up to 8 MiB.
bugfixes:
  - "Vendor bundles also mask secrets that are spelt ``name: value``, ``name = value`` or as in a Python mapping, and encrypted private keys."
  - After two GPUs had changed slots, the reports gave the serial of the healthy one for an earlier fault.
  - A check of the whole cluster was ``pass`` although it had rejected or left out nodes. It now warns, and names them.
