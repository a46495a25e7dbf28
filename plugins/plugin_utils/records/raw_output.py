"""The text file beside each piece of evidence: every command and file behind it, under a heading of its own."""

from __future__ import annotations

import re
import shlex

from ...module_utils.base.facts import RawEntry

# A tool's own ruled lines also begin with `=====`, but name no command, file or log.
_HEADING = re.compile(r"^===== (?:(.+)  \[exit status (-?[0-9]+|None)\]|(/.*|traceback|.* \(last lines\)))\n", re.M)


def raw_text(raw: list[RawEntry]) -> str:
    sections = []
    for entry in raw:
        variables = "".join(
            f"{name}={shlex.quote(str(value))} " for name, value in entry.get("environment", {}).items()
        )
        status = f"  [exit status {entry['exit_code']}]" if "exit_code" in entry else ""
        sections.append(f"===== {variables}{entry['source']}{status}\n{entry['text'].rstrip()}\n")
    return "\n".join(sections)


def raw_entries(text: str) -> list[RawEntry]:
    """The reverse of `raw_text`, except that a command's `source` includes its variables."""
    pieces, entries = _HEADING.split(text), []
    for command, status, path, body in zip(*(pieces[start::4] for start in (1, 2, 3, 4))):
        entry: RawEntry = {"source": command or path, "text": body.rstrip() + "\n" * bool(body.strip())}
        if command:
            entry["exit_code"] = None if status == "None" else int(status)
        entries.append(entry)
    return entries
