"""Masks passwords, tokens and keys in text that is to leave the site."""

from __future__ import annotations

import re

MASK = "[masked]"
_WORDS = ("passw", "passphrase", "secret", "token", "credential", "apikey", "_key", "-key", "_pwd", "_pass")
_NAME = rf"(?:{'|'.join(_WORDS[:-1])})[\w.-]{{0,40}}|_pass"
# The last form is a quoted value inside JSON text.
_VALUE = r"""'[^'\n]*'|(?<=[=:\s])(?<!": )"[^"\n]*"(?![,}\]])|\\"[^"\n]*?\\"|(?:[^\s"\\]|\\[^"n])+"""
_SECRETS = (
    (_WORDS, re.compile(rf'((?:{_NAME})": ?")(?:[^"\\]|\\.)+', re.IGNORECASE)),
    (_WORDS, re.compile(rf"((?:{_NAME})=|(?:password|passphrase|secret|token):? +)(?:{_VALUE})", re.IGNORECASE)),
    (("://",), re.compile(r'(://)[^\s/"]{1,300}(?=@)')),
    (("iscsi:",), re.compile(r'(iscsi:)[^\s"]{1,300}(?=@)', re.IGNORECASE)),
    (("bearer ", "authorization"), re.compile(r"(bearer |authorization: basic )[\w.+/=~-]+", re.IGNORECASE)),
    (("private key-",), re.compile(r"(PRIVATE KEY-----)(?:[A-Za-z0-9+/=\s]|\\n){40,}")),
)


def without_secrets(text: str) -> str:
    """By the names that secrets usually have. One under an innocent name cannot be recognised."""
    lowered = text.lower()
    for hints, pattern in _SECRETS:
        if any(hint in lowered for hint in hints):
            text = pattern.sub(rf"\1{MASK}", text)
    return text
