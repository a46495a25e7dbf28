bugfixes:
  - A node that failed the finance benchmark against other nodes is no longer accepted by a forced second run alone.
    It needs a changed setup or a repair record first.
