extends: [mi355x, parts/edition-2026-07]
