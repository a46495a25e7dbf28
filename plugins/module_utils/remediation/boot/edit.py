"""Works out the smallest change that makes a kernel command line say what is wanted."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...base.cmdline import Setting, State, Token, Unmet, parse_token, setting_of, settings_of, split, unmet, vetoes
from ..saved import Refused

MAX_LINE_BYTES = 2047
# Tokens pass through a root shell, GRUB's script language and grubby's sed patterns.
SAFE_TOKEN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*(=[A-Za-z0-9_.,:=@/-]+)?")
_NEEDED_TO_BOOT = re.compile(r"BOOT_IMAGE|r[ow]|(rd)?init(rd)?|root.*|rd\.(lvm|luks|md|dm)\b.*|cryptdevice|ip|netroot")
_MEMBERS_ONLY = ("bfsort", "realloc=off", "noaer", "pt", "amdgpu", "nouveau")
_POSITIONAL = ("hugepages", "hugepagesz")


@dataclass(frozen=True)
class Wish:
    present: Sequence[str] = ()
    absent: Sequence[str] = ()
    """A bare key means every token with that key."""

    @classmethod
    def of(cls, typed: Sequence[str], absent: bool = False) -> Wish:
        """An entry may hold several arguments, as when a line is pasted from AMD's guide."""
        arguments = words(" ".join(typed))
        return cls(absent=arguments) if absent else cls(arguments)

    def validate(self) -> None:
        for argument in [*self.present, *self.absent]:
            if not SAFE_TOKEN.fullmatch(argument) or "" in parse_token(argument).members:
                raise Refused(
                    f"{argument[:100]!r} is not safe to put in boot files: an argument is KEY or KEY=VALUE, "
                    "made of letters, digits and _ . , : = @ / -"
                )
            key = parse_token(argument).key
            if argument in _MEMBERS_ONLY and argument in self.present:
                raise Refused(f"{argument} is part of a comma list that was split: give the arguments as a YAML list")
            if _NEEDED_TO_BOOT.fullmatch(key):
                raise Refused(f"{argument} decides whether the node boots at all: change it by hand")
            if key in _POSITIONAL and argument in self.present:
                raise Refused(f"the meaning of {argument} depends on its place on the line: add it by hand")
        for entry in unmet(" ".join(self.present), self.present):
            raise Refused(f"{entry['argument']} and {entry['by']} contradict each other")

    def unmet(self, line: str) -> list[Unmet]:
        tokens = split(line)[0]
        return unmet(line, self.present) + [
            Unmet(argument=argument, state=State.PRESENT.value, by=token.text)
            for argument in self.absent
            for token in tokens
            if Wish(absent=[argument]).replacements(token.text)
        ]

    def _banned(self, needs: Sequence[Setting]) -> set[Setting]:
        everything = settings_of(self.present)
        banned = {veto for need in needs for veto in vetoes(need, everything)}
        return banned | set(settings_of([argument for argument in self.absent if "=" in argument]))

    def replacements(self, line: str) -> dict[str, str]:
        """What becomes of each token that is in the way: its other list members, or nothing."""
        needs = settings_of([entry["argument"] for entry in unmet(line, self.present)])
        banned, decided = self._banned(needs), {need.subject: need for need in needs}
        banned_keys = {parse_token(argument).key for argument in self.absent if "=" not in argument}

        def stays(token: Token, member: str | None) -> bool:
            setting = setting_of(token.key, member)
            return not (
                token.key in banned_keys or setting in banned or decided.get(setting.subject, setting) != setting
            )

        found = {}
        for token in split(line)[0]:
            kept = [member or "" for member in token.members if stays(token, member)]
            if len(kept) < len(token.members):
                rest = f"{token.key}={','.join(kept)}" if any(kept) else ""
                found[token.text] = f'"{rest}"' if re.search(r"\s", rest) else rest
        return found

    def without_conflicts(self, line: str) -> str:
        replacements = self.replacements(line)
        kernel, init = split(line)
        kept = [replacements.get(token.text, token.text) for token in kernel]
        return " ".join(filter(None, kept + [token.text for token in init]))

    def additions(self, line: str) -> list[str]:
        return list(dict.fromkeys(entry["argument"] for entry in unmet(self.without_conflicts(line), self.present)))

    def applied_to(self, line: str) -> str:
        if not self.unmet(line):
            return line
        kernel, init = ([token.text for token in part] for part in split(self.without_conflicts(line)))
        if kernel and kernel[-1].count('"') % 2:  # An open quote would swallow whatever follows it.
            init = [kernel.pop()]
        return " ".join([*kernel, *self.additions(line), *init])

    def keys_changed_in(self, line: str) -> list[str]:
        return sorted({parse_token(text).key for text in [*self.replacements(line), *self.additions(line)]})


def words(line: str) -> list[str]:
    return [token.text for part in split(line) for token in part]


def with_keys(line: str, keys: Sequence[str]) -> list[str]:
    return [token.text for token in split(line)[0] if token.key in keys]


def check_result(wish: Wish, before: str, after: str, place: str) -> None:
    """Refuse a boot entry that lacks what is wanted, has lost something else, or is too long."""
    for entry in wish.unmet(after):
        cause = f" ({entry['by']})" if entry["by"] else ""
        raise Refused(f"in {place}, {entry['argument']} would still be {entry['state']}{cause}")
    kept = settings_of([after])
    rest = split(wish.without_conflicts(before))[0]
    if lost := [token.text for token in rest if any(setting not in kept for setting in token.settings)]:
        raise Refused(
            f"{place} would lose {' '.join(lost)}, so it is out of step with the files that it is made from: "
            "bring them in line first"
        )
    if len(after.encode(errors="replace")) > MAX_LINE_BYTES - 100:  # GRUB adds BOOT_IMAGE=.
        raise Refused(f"the line in {place} would be too long: the kernel reads {MAX_LINE_BYTES} bytes")
