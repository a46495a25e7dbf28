minor_changes:
  - "``acceptance_exclude`` leaves a host or group out of every playbook and role, and out of the fleet."
  - "``remediate.yml`` leaves out, and names, a host with no AMD GPU while others in the run have one."
bugfixes:
  - "``acceptance_hosts`` in an inventory is honoured, or warned about if it has several values."
  - The ``status`` and ``cancel`` playbooks fail when no host matches.
  - A node is not rebooted into an entry that lacks its kernel, its initrd or amdgpu, and no remedy makes such an entry the default.
  - A node that waits for its turn in a fabric job is not rebooted.
  - The kernel remedy warns when nothing would load the blacklisted amdgpu, and the node is not rebooted into that.
  - A forced rollback restores a half-written ``grub.cfg`` or BLS entry.
  - >-
    A BIOS restore fails when its previous values are missing. ``redfish_bios`` takes ``missing_backup=warn`` to go on.
    A rollback of all remedies only warns, unless the node's own note says that its BIOS was changed.
