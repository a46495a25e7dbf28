# The host around the GPUs. Unless a check is `required`, a node without its program is only "not verified".
checks:
  host.dimms:
    source: >-
      This collection's rule; uneven memory slows every transfer to the GPUs, and 100 corrected errors is the limit
      that log.kernel has
    max_corrected: 100
  host.nvme:
    source: >-
      Each drive's own warnings; the limits are this collection's, and 500 hours and 1 % leave room for a factory's
      burn-in
    max_media_errors: 0
    max_power_on_hours: 500
    max_percent_used: 1
  host.power:
    source: This collection's rule; a server that has lost a supply has lost its reserve
  host.event_log:
    source: This collection's rule; where the firmware handles an error, only the BMC records it
    max_corrected: 100
