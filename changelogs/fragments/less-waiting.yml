minor_changes:
  - >-
    fabric - up to 256 perftest runs go on at once where they share no link, by LLDP, or are held to no limit. The RDMA
    soak of 256 nodes takes two hours in place of four. Other runs stay at 64 at once.
  - >-
    test_plan - a node is polled more often around the expected end of its job, down to every 10 s, so that the next
    stage does not wait for ``acceptance_poll_seconds``.
