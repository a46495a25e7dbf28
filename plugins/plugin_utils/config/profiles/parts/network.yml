checks: {}
