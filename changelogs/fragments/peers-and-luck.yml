bugfixes:
  - A node that failed the finance benchmark against other nodes is no longer accepted by a forced second run, another group or a new folder.
    It needs a changed setup or a repair record first, and then a test beside its peers.
