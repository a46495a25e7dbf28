"""Edits /etc/default/grub and its drop-ins. They are shell scripts, so the node's own shell says what they mean."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from ...base.machine import Machine
from ...collect.boot_entries import BootSetup, as_booted
from ..saved import Refused, text_of
from .edit import Wish, words

MAIN = "/etc/default/grub"
DROP_IN = "/etc/default/grub.d/zz-instinct-acceptance.cfg"
LINUX, DEFAULT = "GRUB_CMDLINE_LINUX", "GRUB_CMDLINE_LINUX_DEFAULT"
_HEADER = "# Kernel arguments for AMD Instinct GPUs, kept by instinct.acceptance.\n"
_ASSIGNMENT = re.compile(
    rf"""^([ \t]*(?:export[ \t]+)?({LINUX}|{DEFAULT})=)((?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|[^\s"'\\;])*)""",
    re.MULTILINE | re.DOTALL,
)

Texts = dict[str, str]


def _evaluate(machine: Machine, setup: BootSetup, texts: Texts) -> str:
    """The arguments that these files give a normal boot entry."""
    # A function lets `return` end one file only, as it does when the file is sourced.
    script = "".join(f"one_file() {{\n:\n{texts[path]}\n}}\none_file >/dev/null\n" for path in sorted(texts))
    answer = machine.run(["sh", "-c", f'unset {LINUX} {DEFAULT}\n{script}printf "=%s %s" "${LINUX}" "${DEFAULT}"'])
    if answer.problem or not answer.stdout.startswith("="):
        raise Refused(f"{MAIN} or a drop-in cannot be run: {answer.problem or 'it exits early'}")
    return as_booted(answer.stdout[1:], setup.variables)


def _replaced(text: str, replacements: Mapping[str, str]) -> str:
    def in_assignment(found: re.Match[str]) -> str:
        value = found[3]
        for old, new in replacements.items():
            token = rf"""(?<![^\s"']){re.escape(old)}(?![^\s"'])"""
            value = re.sub(token if new else rf"{token} | ?{token}", new.replace("\\", r"\\"), value)
        return found[1] + value

    return _ASSIGNMENT.sub(in_assignment, text)


def _appended(text: str, variable: str, arguments: Sequence[str]) -> str:
    newline = "\n" if text and not text.endswith("\n") else ""
    return f'{text}{newline}{variable}="${variable} {" ".join(arguments)}"\n'


def _extended(text: str, variable: str, arguments: Sequence[str]) -> Iterator[str]:
    """The text with the arguments inside an existing assignment, last assignment first."""
    for found in reversed(list(_ASSIGNMENT.finditer(text))):
        value = found[3] or '""'
        if found[2] == variable and value[-1] in "\"'":
            init = re.search(r"""(?<=[\s"'])--(?=[\s"'])""", value)
            at = init.start() if init else len(value) - 1
            added = ("" if at == 1 or value[at - 1] == " " else " ") + " ".join(arguments) + (" " if init else "")
            yield text[: found.start(3)] + value[:at] + added + value[at:] + text[found.end(3) :]


def _candidates(family: str, texts: Texts, additions: Sequence[str]) -> Iterator[Texts]:
    """Ways to add the arguments, the customary one for the distribution first."""
    if not additions:
        yield texts
        return
    variable = DEFAULT if family == "suse" else LINUX
    if family == "debian":
        own = texts.get(DROP_IN, _HEADER)
        yield {**texts, DROP_IN: next(_extended(own, variable, additions), _appended(own, variable, additions))}
    for name in dict.fromkeys((variable, LINUX)):
        for text in _extended(texts[MAIN], name, additions):
            yield {**texts, MAIN: text}
        yield {**texts, MAIN: _appended(texts[MAIN], name, additions)}


class Defaults:
    def __init__(self, machine: Machine, setup: BootSetup) -> None:
        self.machine, self.setup = machine, setup
        if not machine.exists(MAIN):
            raise Refused(f"{MAIN} is missing")
        drop_ins = machine.glob("/etc/default/grub.d/[!.]*.cfg") if setup.family == "debian" else []
        self.texts = {path: text_of(machine, path) for path in [MAIN, *drop_ins]}
        for path, text in self.texts.items():
            if "\r" in text or "\0" in text or text.startswith("\ufeff"):
                raise Refused(f"{path} has Windows line ends or encoding, which the shell misreads: convert it first")
            if problem := machine.run(["sh", "-n", machine.locate(path)]).problem:
                raise Refused(f"{path} is not valid shell ({problem}): repair it first")
        self.line = _evaluate(machine, setup, self.texts)

    def edited(self, wish: Wish) -> tuple[Texts, str]:
        """The files that must change, and the arguments that they then give."""
        if not wish.unmet(self.line):
            return {}, self.line
        replacements = wish.replacements(self.line)
        cleared = {path: _replaced(text, replacements) for path, text in self.texts.items()}
        expected = sorted(words(wish.applied_to(self.line)))
        for texts in _candidates(self.setup.family, cleared, wish.additions(self.line)):
            line = _evaluate(self.machine, self.setup, texts)
            if sorted(words(line)) == expected and not wish.unmet(line):
                return {path: text for path, text in texts.items() if text != self.texts.get(path)}, line
        places = self._files_with(replacements) or self._files_with([LINUX])
        raise Refused(
            f"{' '.join(replacements or wish.additions(self.line))} cannot be changed safely, because the line is "
            f"computed or overwritten: edit it by hand in {places} or, if it is tuned's, in its profile"
        )

    def _files_with(self, parts: Collection[str]) -> str:
        return ", ".join(path for path, text in self.texts.items() if any(part in text for part in parts))
