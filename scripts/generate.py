"""Writes every file that is made from the code: `make docs`."""

from __future__ import annotations

from . import check_reference, profile_schema, variable_reference


def files() -> dict[str, str]:
    """Their text, by path from the repository's root."""
    return {
        "docs/checks.md": "\n".join(check_reference.lines()) + "\n",
        "schemas/profile.schema.json": profile_schema.text(),
        **variable_reference.files(),
    }


if __name__ == "__main__":
    for path, text in files().items():
        (variable_reference.ROOT / path).write_text(text)
