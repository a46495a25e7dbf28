from __future__ import annotations


class RedfishError(Exception):
    """The BMC gave no usable answer, or a change cannot be made. The message never holds the password."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status
