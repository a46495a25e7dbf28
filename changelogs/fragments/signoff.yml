minor_changes:
  - The playbook ``signoff`` freezes the reports, criteria and evidence into one archive, which each party signs with an OpenSSH key.
  - The playbook ``verify`` checks such an archive and judges its evidence again, with no node or inventory.
