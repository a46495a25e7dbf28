"""The head node's side of the job's ssh key: it makes one where trust is lacking, and withdraws it afterwards.

The private half stays in /run, which no reboot survives. A keeper process outlives the controller and the job's
runner. Once the job has ended, in whatever way, it has every node remove the key and then deletes it.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
import os
import posixpath
import shlex
import shutil
import subprocess
import time
from collections.abc import Iterable, Mapping
from typing import TypedDict

from ...base.job_store import JobStore
from ...base.machine import Machine, Unreadable
from ...collect.network import route_to, usable_address
from ...collect.sshd import SshServer
from ...tools.rccl.launch import as_user, find_program
from ...tools.rccl.open_mpi import SSH_OPTIONS
from .key_grant import GRANTS, account_of, detached_command

OFFERS = "/run/instinct-acceptance-key-"
AT_ONCE = 64
POLL_S = 0.5
CAREFUL = [*SSH_OPTIONS.split(), "-o", "StrictHostKeyChecking=yes", "-o", "ControlPath=none"]
WELCOME = "acceptance-was-let-in"


class Peer(SshServer):
    address: str
    default_address: str | None


class Offer(TypedDict, total=False):
    ssh_config: str | None
    needed: list[str]
    """The nodes that must authorize `public_key`, for logins from the addresses in `sources`."""
    public_key: str
    sources: list[str]


def _unanswered(machine: Machine, user: str, addresses: Iterable[str], command: str, config: str = "") -> list[str]:
    """Runs a command on each node as mpirun would, and returns those that did not let us in."""
    ssh = [find_program(machine, "ssh"), *CAREFUL, *(["-F", machine.locate(config)] if config else [])]

    def refuses(address: str) -> bool:
        argv = as_user(machine, None if user == "root" else user, [*ssh, address, f"{command}; echo {WELCOME}"])
        # An agent that Ansible forwards is gone by the time that the job needs it.
        return WELCOME not in machine.run(argv, env={"SSH_AUTH_SOCK": ""}).stdout

    asked = list(addresses)
    with concurrent.futures.ThreadPoolExecutor(AT_ONCE) as pool:
        return [address for address, refused in zip(asked, pool.map(refuses, asked)) if refused]


def _write_config(machine: Machine, folder: str, user: str, peers: Mapping[str, Peer], keyed: Iterable[str]) -> None:
    """For any other node, and for whatever is not said here, the site's own files apply."""
    here, lines, with_key = machine.locate(folder), [], set(keyed)
    for address, peer in peers.items():
        lines += [f"Host {address}", f"Port {peer['port']}", f"HostKeyAlias {address}", "StrictHostKeyChecking yes"]
        lines += [f"UserKnownHostsFile {here}/known_hosts", "GlobalKnownHostsFile /dev/null", "CheckHostIP no"]
        if address in with_key:
            lines += [f"User {user}", f"IdentityFile {here}/key", "IdentitiesOnly yes", "ControlPath none"]
    lines += ["Host *", "Include ~/.ssh/config", "Include /etc/ssh/ssh_config", ""]
    machine.write_bytes(f"{folder}/config", "\n".join(lines).encode())
    known = [f"{address} {key}\n" for address, peer in peers.items() for key in peer["host_keys"]]
    machine.write_bytes(f"{folder}/known_hosts", "".join(known).encode())


def offer(machine: Machine, key_id: str, user: str, peers: Mapping[str, Peer], patience_s: float) -> Offer:
    """Nothing is written if all the peers let us in."""
    folder, account = OFFERS + key_id, account_of(machine, user)
    names = {
        usable_address(machine, peer["address"], peer.get("default_address")): name for name, peer in peers.items()
    }
    routes = {address: route for address in names if (route := route_to(machine, address)) and not route.local}
    strangers = {address: peers[names[address]] for address in _unanswered(machine, user, routes, "true")}
    if not strangers:
        return {"ssh_config": None, "needed": []}
    machine.make_folder(folder)
    os.chmod(machine.locate(folder), 0o711)
    _write_config(machine, folder, user, strangers, ())
    needed = _unanswered(machine, user, strangers, "true", f"{folder}/config")  # Host keys may be all that is missing.
    JobStore(machine).write(f"{folder}/offer.json", {"user": user, "needed": needed, "until": time.time() + patience_s})
    _start_keeper(machine, folder, key_id)
    reply: Offer = {"ssh_config": f"{folder}/config", "needed": [names[address] for address in needed]}
    if not needed:
        return reply
    _write_config(machine, folder, user, strangers, needed)
    if not machine.exists(f"{folder}/key.pub"):
        # RSA, because FIPS mode refuses Ed25519 and some sites refuse ECDSA.
        making = ["ssh-keygen", "-q", "-t", "rsa", "-b", "3072", "-N", "", "-C", ""]
        if problem := machine.run([*making, "-f", machine.locate(f"{folder}/key")]).problem:
            raise Unreadable(problem)
    os.chown(machine.locate(f"{folder}/key"), account.uid, account.gid)
    sources = sorted({routes[address].source for address in needed})
    return {**reply, "public_key": machine.read_text(f"{folder}/key.pub").strip(), "sources": sources}


def _start_keeper(machine: Machine, folder: str, key_id: str) -> None:
    command = detached_command(machine, folder, "key_offer", key_id)
    if machine.exists("/run/systemd/system") and machine.which("systemd-run"):  # logind may end a login's processes.
        unit = ["systemd-run", "--collect", "--quiet", "--description=Removes the ssh key of an acceptance job"]
        if not machine.run([*unit, *command]).problem:
            return
    null = subprocess.DEVNULL
    subprocess.run(["setsid", "--fork", *command], stdin=null, stdout=null, stderr=null, cwd="/", check=True)


def offered(machine: Machine) -> list[str]:
    return [folder.removeprefix(OFFERS) for folder in machine.glob(f"{OFFERS}*")]


def in_use(machine: Machine, key_id: str) -> bool:
    store = JobStore(machine)
    return any(store.is_running(job) and store.plan(job)["context"].get("key") == key_id for job in store.ids())


def withdraw(machine: Machine, key_id: str) -> None:
    """A node that cannot be reached now is left to the controller."""
    folder, store = OFFERS + key_id, JobStore(machine)
    try:
        with contextlib.suppress(FileNotFoundError, Unreadable), store.locked(f"{folder}/lock"):
            made = store.read(f"{folder}/offer.json")
            if made and machine.exists(f"{folder}/key"):
                command = shlex.join(["sh", posixpath.join(GRANTS, key_id, "revoke")])
                _unanswered(machine, made["user"], made["needed"], command, f"{folder}/config")
                machine.remove(f"{folder}/key")
    finally:
        shutil.rmtree(machine.locate(folder), ignore_errors=True)


def main(key_id: str, sysroot: str) -> None:
    """The keeper."""
    machine = Machine(sysroot)
    store, job = JobStore(machine), None
    others: set[str] = set()
    while made := store.read(f"{OFFERS}{key_id}/offer.json"):
        for job_id in set(store.ids()) - others if not job else ():
            others.add(job_id)
            with contextlib.suppress(Unreadable):
                job = job_id if store.plan(job_id)["context"].get("key") == key_id else job
        begun = job and machine.exists(f"{store.folder(job)}/runner.json")
        if not store.is_running(str(job)) if begun else time.time() > made["until"]:
            withdraw(machine, key_id)
        time.sleep(POLL_S)
