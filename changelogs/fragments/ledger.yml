minor_changes:
  - "``acceptance_repairs`` records a repair that changed no serial number. The next run tests the node again."
  - Each finding has an id, which a waiver or a repair can name. Both may also name a ``host``.
  - "``verdict.json`` has ``findings``, ``parts``, ``repairs`` and ``excluded``."
  - Variables named ``acceptance_overrides_*``, ``_site_checks_*``, ``_waivers_*`` and ``_repairs_*`` merge into the plain one.
  - A server that never had a fault keeps its passes under a new inventory name.
bugfixes:
  - A fault follows its parts to any slot, server or name, and a node hands its faults to a new results folder.
  - >-
    A waiver of a fault excuses only what its first run met, and a blank ``subject`` is refused. Where a waiver stood for
    a repair, replace it with a repair record.
  - >-
    Missing memory or GPUs, an overheated idle GPU, a lost link, a failed RVS action and a node that was slow in the fabric
    count until they are explained. A node that had one of these and merely passed later now needs a repair record.
  - A NIC that vanished, a port at too low a speed and a NIC's uncorrectable PCIe errors are faults that need a repair.
  - After a reboot, the fabric stage must read the NICs' links again before the node is accepted. No traffic is repeated.
  - A lower power cap, a lighter test, more logging or work on another GPU or NIC no longer clears a failed test.
  - A criterion that a node failed is no longer dropped by leaving its variable out.
  - A changed power cap or partition mode voids the load tests, and a changed test parameter lets a slow node be tested again.
  - >-
    Changed GPU variables in ``/etc/environment`` or an ``env_script`` void the tests of speed, and changed
    ``acceptance_fabric_*`` variables those of the fabric.
  - Replacing one GPU no longer clears another's reset at another time, or an xGMI link between two others.
  - A run that could not store its reading leaves the node incomplete, and a wrong clock no longer dates later evidence.
  - A no-break space in a variable compares as a space.
