"""A node's side of the job's ssh key: it lets the head node in, and keeps what is needed to undo that."""

from __future__ import annotations

import contextlib
import json
import os
import posixpath
import shlex
import shutil
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple, TypedDict, cast

from ...base.job_store import STATE_FOLDER
from ...base.machine import Machine, Unreadable
from ...collect.network import answer_of
from ...collect.sshd import keys_file
from ..launch import runner_archive
from .authorized_keys import acting_as, edit, with_line, without_line

GRANTS = f"{STATE_FOLDER}/keys"
COMMENT = "instinct-acceptance-{key_id}"
BOOTSTRAP = (
    "import sys; sys.path.insert(0, sys.argv[1]); from acceptance_node.jobs.ssh_key.{} import main; main(*sys.argv[2:])"
)


class Account(NamedTuple):
    uid: int
    gid: int
    home: str


class Grant(TypedDict):
    path: str
    owner: tuple[int, int]
    made: list[str]
    """The file and the folders that did not exist before."""
    expires_at: float


def account_of(machine: Machine, user: str) -> Account:
    entry = answer_of(machine, ["getent", "passwd", user]).strip().split(":")
    if len(entry) < 7:
        raise Unreadable(f"there is no user {user}")
    return Account(int(entry[2]), int(entry[3]), entry[5])


def detached_command(machine: Machine, folder: str, module: str, key_id: str) -> list[str]:
    """Ansible deletes a module's code, so what has to run later gets a copy."""
    machine.write_bytes(f"{folder}/code.zip", runner_archive())
    code = machine.locate(f"{folder}/code.zip")
    return [sys.executable, "-ISc", BOOTSTRAP.format(module), code, key_id, machine.sysroot]


def authorize(
    machine: Machine, key_id: str, user: str, public_key: str, sources: Sequence[str], lifetime_s: float
) -> None:
    """Safe to repeat. Raises Unreadable or OSError."""
    folder, account = f"{GRANTS}/{key_id}", account_of(machine, user)
    path = keys_file(machine, user, account.uid, account.home, sources[0])
    at_home = path.startswith(account.home.rstrip("/") + "/")
    owner = (account.uid, account.gid) if at_home else (0, 0)
    if not (grant := _grant(machine, key_id)):
        with acting_as(*owner):
            missing = [path] * (not machine.exists(path))
            while missing and not machine.exists(parent := posixpath.dirname(missing[-1])):
                missing.append(parent)
        grant = {"path": path, "owner": owner, "made": missing, "expires_at": time.time() + lifetime_s}
        # Readable by all, since the head node runs `revoke` as the user when the job ends.
        with acting_as(0, 0):
            machine.make_folder(folder)
        command = detached_command(machine, folder, "key_grant", key_id)
        machine.write_bytes(f"{folder}/revoke", f"exec {shlex.join(command)}\n".encode())
        machine.write_bytes(f"{folder}/grant.json", json.dumps(grant).encode())
    expiry = time.strftime("%Y%m%d%H%M", time.localtime(grant["expires_at"]))
    line = f'restrict,from="{",".join(sources)}",expiry-time="{expiry}" {public_key} {COMMENT.format(key_id=key_id)}'
    with acting_as(*owner):
        machine.make_folder(posixpath.dirname(path), 0o700 if at_home else 0o755)
        edit(machine.locate(path), lambda content: with_line(content, line.encode()), 0o600 if at_home else 0o644)


def _grant(machine: Machine, key_id: str) -> Grant | None:
    return cast("Grant | None", json.loads(machine.read_value(f"{GRANTS}/{key_id}/grant.json") or "null"))


def granted(machine: Machine) -> list[str]:
    return [posixpath.basename(folder) for folder in machine.glob(f"{GRANTS}/*")]


def has_expired(machine: Machine, key_id: str) -> bool:
    grant = _grant(machine, key_id)
    return bool(grant and grant["expires_at"] < time.time())


def is_valid(machine: Machine, key_id: str) -> bool:
    """A `revoke` by the job's user takes the line out, but cannot remove root's folder."""
    grant = _grant(machine, key_id)
    if not grant or has_expired(machine, key_id):
        return False
    return COMMENT.format(key_id=key_id) in (machine.read_value(grant["path"]) or "")


def revoke(machine: Machine, key_id: str) -> None:
    """Raises OSError if the line may still be there."""
    if grant := _grant(machine, key_id):
        path, comment = machine.locate(grant["path"]), COMMENT.format(key_id=key_id).encode()
        with acting_as(*grant["owner"]):
            with contextlib.suppress(FileNotFoundError):
                edit(path, lambda content: without_line(content, comment))
            for made in grant["made"]:  # Unless someone has put something of their own there since.
                with contextlib.suppress(OSError):
                    if made != grant["path"]:
                        os.rmdir(machine.locate(made))
                    elif not os.path.getsize(path):
                        machine.remove(made)
    shutil.rmtree(machine.locate(f"{GRANTS}/{key_id}"), ignore_errors=True)


def main(key_id: str, sysroot: str) -> None:
    revoke(Machine(sysroot), key_id)
