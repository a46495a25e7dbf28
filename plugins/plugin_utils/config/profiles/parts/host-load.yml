# The stage `host`. It runs where a profile or a run asks for it.
checks:
  stress.memory:
    source: This collection's rule; 100 corrected errors is the limit that log.kernel has
    order: 10
  stress.cpu:
    source: This collection's rule; workers that get less than 75 % of their time leave CPUs untested
    order: 20
  stress.nvme:
    source: This collection's rule; 60 % of its peers' rate catches a drive with half its lanes or a generation less
    order: 30
