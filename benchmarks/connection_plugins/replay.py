"""Answers every module with one recorded inventory, under each host's own serials."""

from __future__ import annotations

import os
import zlib
from pathlib import Path
from typing import Any

from ansible.plugins.connection import ConnectionBase

DOCUMENTATION = """
name: replay
short_description: Replay a recorded module result
description: For benchmarks of the controller alone.
extends_documentation_fragment: [connection_pipelining]
"""
MARK = "@HOST@"


def answer_of(host: str, recorded: Path) -> str:
    return recorded.read_text().replace(MARK, f"{zlib.crc32(host.encode()):010d}")


class Connection(ConnectionBase):  # type: ignore[misc]
    transport = "replay"
    has_pipelining = True

    def _connect(self) -> Connection:
        return self

    def exec_command(self, cmd: str, in_data: bytes | None = None, sudoable: bool = True) -> tuple[int, bytes, bytes]:
        return 0, answer_of(self._play_context.remote_addr, Path(os.environ["REPLAYED_RESULT"])).encode(), b""

    def put_file(self, *_paths: Any) -> None:
        raise NotImplementedError("pipelining must be on")

    fetch_file = put_file

    def close(self) -> None:
        pass
