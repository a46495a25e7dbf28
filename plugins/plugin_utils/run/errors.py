"""How a call of a module can go wrong."""

from __future__ import annotations


class Unreachable(Exception):
    pass


class BecomeFailed(Unreachable):
    pass


class ModuleFailed(Exception):
    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code
        """The module's `error_code`, if it gave one."""
