acceptance_waivers:
  - check: gpu.pcie_link
    subject: "0000:05:00.0"
    reason: The vendor reseated the module; the link has trained at full speed since.
    owner: dc-ops
    expires: "2027-06-30"
