# AMD's criteria for this model are those of the MI355X.
title: AMD Instinct MI350X
extends: mi355x
gpu:
  model: MI350X
  device_id: "75a0"
checks:
  gpu.power_cap:
    watts: 1000
