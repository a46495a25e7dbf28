acceptance_repairs:
  - check: gpu.pcie_link
    subject: "0000:05:00.0"
    date: "2026-03-02"
    ticket: RMA-4711
    by: the server's maker
    action: Reseated the module
