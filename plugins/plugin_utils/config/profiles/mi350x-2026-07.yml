extends: [mi350x, parts/edition-2026-07]
