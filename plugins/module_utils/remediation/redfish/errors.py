from __future__ import annotations


class RedfishError(Exception):
    """The BMC gave no usable answer, or a change cannot be made. The message never holds the password."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Busy(RedfishError):
    """The same request may work in a moment."""

    def __init__(self, cause: RedfishError, retry_after_s: float = 0) -> None:
        super().__init__(str(cause), cause.status)
        self.retry_after_s = retry_after_s
