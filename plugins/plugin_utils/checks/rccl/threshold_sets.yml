---
# Least bus bandwidth in GB/s, by set, node count, collective and message size.
# The figures are the examples that AMD's Cluster Validation Suite published for MI355X in November 2025
# (single_node_mi355_rccl.json and rccl_config.json). They are not acceptance limits: CVS ships with the comparison off.
cvs-mi355x-1node:
  1:
    all_reduce: {8G: 390, 16G: 393}
    all_gather: {8G: 380, 16G: 383}
    gather: {8G: 430, 16G: 430}
    reduce_scatter: {8G: 400, 16G: 400}
    alltoall: {8G: 340, 16G: 345}
    alltoallv: {8G: 340, 16G: 345}
    broadcast: {8G: 370, 16G: 370}
cvs-mi355x-2node:
  2:
    all_reduce: {8G: 330, 16G: 350}
    all_gather: {8G: 330, 16G: 350}
    gather: {8G: 330, 16G: 350}
    scatter: {8G: 330, 16G: 350}
    reduce: {8G: 300, 16G: 310}
    reduce_scatter: {8G: 340, 16G: 360}
    alltoall: {8G: 45, 16G: 50}
    alltoallv: {8G: 45, 16G: 50}
    sendrecv: {8G: 47, 16G: 48}
    broadcast: {8G: 310, 16G: 312}
