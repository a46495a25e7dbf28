"""Masks passwords, tokens and keys in text that is to leave the node or the site."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterable
from typing import Any

from .cmdline import TOKEN

MASK = "[masked]"
_ANYWHERE = ("passw", "passphrase", "secret", "token", "credential", "apikey", "authkey", "_key", "-key", "_pwd")
_AT_THE_END = ("_pass", ".pass", "-pass", "pw", "pwd", "psk")
_NAMES = (*_ANYWHERE, *(ending + mark for ending in _AT_THE_END for mark in "\"': \t"))
_WORDS = (*_ANYWHERE, *(ending + mark for ending in _AT_THE_END for mark in '="'))
_NAME = rf"(?:{'|'.join(_ANYWHERE)})[\w.-]{{0,40}}|{'|'.join(map(re.escape, _AT_THE_END))}"
# The last form is a quoted value inside JSON text.
_VALUE = r"""'[^'\n]*'|(?<=[=:\s])(?<!": )"[^"\n]*"(?![,}\]])|\\"[^"\n]*?\\"|(?:[^\s"\\]|\\[^"n])+"""
_LOGINS = (
    (("://",), re.compile(r'(://)[^\s/"]{1,300}(?=@)')),
    (("iscsi:",), re.compile(r'(iscsi:)[^\s"]{1,300}(?=@)', re.IGNORECASE)),
    (("proxy=",), re.compile(r'(proxy=)[^\s/"]{1,300}(?=@)', re.IGNORECASE)),
)
_ARGUMENTS = (
    # GRUB puts the quotes around the whole of an argument with a space in it.
    (_WORDS, re.compile(rf'("[\w.=-]{{0,80}}?(?:{_NAME})=)[^"\\\n]+(?=\\?")', re.IGNORECASE)),
    (_WORDS, re.compile(rf"((?:{_NAME})=)(?:{_VALUE})", re.IGNORECASE)),
    *_LOGINS,
)
_SECRETS = (
    (_NAMES, re.compile(rf'((?:{_NAME})" ?: ?")(?:[^"\\]|\\.)+', re.IGNORECASE)),
    # As Python prints a mapping, as YAML and INI files have it, and after an option.
    (_NAMES, re.compile(rf"((?:{_NAME})(?:'?:|[ \t]+=)[ \t]+|--[\w-]{{0,40}}[_-]key +)(?:{_VALUE})", re.IGNORECASE)),
    (_WORDS, re.compile(rf"((?:password|passphrase|secret|token) +(?!= ))(?:{_VALUE})", re.IGNORECASE)),
    (_ANYWHERE, re.compile(rf"((?:password|passphrase|secret|token|apikey|[_-]key):)(?:{_VALUE})", re.IGNORECASE)),
    (("ipmitool",), re.compile(rf"(ipmitool [^\n]{{0,300}}?(?<= )-P *)(?:{_VALUE})")),
    *_ARGUMENTS,
    (("bearer ", "authorization"), re.compile(r"(bearer |authorization: basic )[\w.+/=~-]+", re.IGNORECASE)),
    (("private key-",), re.compile(r"(PRIVATE KEY-----)(?:[A-Za-z0-9+/=\s:,]|\\n|-(?!-)){40,}")),
)
_TO_THE_END = re.compile(rf"((?:{_NAME})=)(?s:.+)", re.IGNORECASE)
# The kernel lists the arguments that it hands to init without their quotes: on one line, and then on one line each.
_IN_LIST_FOR_INIT = re.compile(rf'((?:{_NAME})=).+?(?= [\w.-]+=|", will be passed|$)', re.IGNORECASE)
_ALONE_FOR_INIT = re.compile(rf"((?:\]|kernel:) {{4,}}[\w.=-]{{0,80}}?(?:{_NAME})=).+", re.IGNORECASE)
# Each of the names and logins holds one of these. They are few, because a log of any size is searched for each.
_HINTS = (b"pass", b"pw", b"psk", b"key", b"secret", b"token", b"credential", b"@")


def _masked(text: str, patterns: Iterable[tuple[Iterable[str], re.Pattern[str]]]) -> str:
    has = functools.cache(text.lower().__contains__)  # Most patterns have the same hints.
    for hints, pattern in patterns:
        if any(map(has, hints)):
            text = pattern.sub(rf"\1{MASK}", text)
    return text


def without_secrets(text: str) -> str:
    """By the names that secrets usually have. One under an innocent name cannot be recognised."""
    return _masked(text, _SECRETS)


def without_secret_arguments(text: str) -> str:
    """Only NAME=VALUE and logins, so that a tool's sentences stay fit to be parsed again."""
    return _masked(text, _ARGUMENTS)


def without_secrets_within(part: Any, but: Collection[str] = ()) -> Any:
    """The same for all the text in a module's result, except under these keys."""
    if isinstance(part, dict):
        return {key: value if key in but else without_secrets_within(value, but) for key, value in part.items()}
    if isinstance(part, list):
        return [without_secrets_within(item, but) for item in part]
    return without_secret_arguments(part) if isinstance(part, str) and "=" in part else part


def _masked_argument(found: re.Match[str]) -> str:
    masked, secrets = _TO_THE_END.subn(rf"\1{MASK}", found[0])
    return _masked(masked, _LOGINS) + '"' * (secrets and masked.count('"') % 2)


@functools.lru_cache(maxsize=16)
def without_secrets_on_cmdline(line: str) -> str:
    """Arguments end where the kernel ends them, so the others still read as they did."""
    return TOKEN.sub(_masked_argument, line)


def _masked_log_line(line: str) -> str:
    if "ommand line: " in line:
        return without_secrets_on_cmdline(line)
    if "command line parameters" in line:
        return _masked(_IN_LIST_FOR_INIT.sub(rf"\1{MASK}", line), _LOGINS)
    return without_secret_arguments(_ALONE_FOR_INIT.sub(rf"\1{MASK}", line))


def without_secrets_in_log(lines: bytes) -> bytes:
    """For whole lines of the kernel log. Few lines of a flood are worth a closer look."""
    lowered = lines.lower()
    if not (hints := [hint for hint in _HINTS if hint in lowered]):
        return lines
    return b"\n".join(
        _masked_log_line(line.decode(errors="replace")).encode() if any(hint in low for hint in hints) else line
        for line, low in zip(lines.split(b"\n"), lowered.split(b"\n"))
    )
