# For a site that cannot get AGFHC. The plan is this collection's own: about two hours each of GEMMs and of full power.
title: AMD Instinct MI355X, with an RVS burn-in
edition: 2025, without AGFHC
extends: mi355x
notes:
  - >-
    The burn-in used RVS in place of AGFHC. This is not AMD's procedure, which requires AGFHC for this model.
    The server's maker may not recognise this result.
not_verified:
  - AMD's required AGFHC recipes, above all the hours of HBM stress. RVS's memory test covers a small part of the HBM.
checks:
  tools.installed:
    programs: [rvs]
  agfhc.*:
    enabled: false
  rvs.*:
    stage: burn_in
  rvs.gst:
    runs: 3
    shortest_run_s: 110
  rvs.iet:
    runs: 12
    shortest_run_s: 300
  rvs.mem:
    runs: 10
  rvs.babel:
    enabled: true
    runs: 6
