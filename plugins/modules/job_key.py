#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: job_key
short_description: Make, authorize or remove the ssh key of one fabric job
version_added: "1.1.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - The fabric stage calls this where the head node cannot ssh to the other nodes. By hand, it is useful for removal.
  - The private key is made in C(/run) on the head node and is never returned. A process there removes the key from
    every node that it can reach as soon as the job has ended.
options:
  state:
    description:
      - V(offered), on the head node, tries to log in to O(peers), and makes a key only if some refuse.
      - V(authorized) adds one line to the authorized keys of O(user), with C(restrict), C(from=) and C(expiry-time=).
      - V(absent) undoes both, for O(ids) and for any key that has expired.
        The key of a job that is running here stays.
    type: str
    required: true
    choices: [offered, authorized, absent]
  ids:
    description: Names for keys, of letters and digits. V(absent) takes any number, or else all. The others take one.
    type: list
    elements: str
    default: []
  user:
    description: Who logs in, on both sides.
    type: str
    default: root
  peers:
    description: By name, each node's C(address), and the C(port) and C(host_keys) of its ssh server.
    type: dict
    default: {}
  patience_s:
    description: The key is withdrawn if no job that uses it has started by then.
    type: float
    default: 600
  public_key:
    description: What V(offered) returned.
    type: str
  sources:
    description: The head node's addresses, as V(offered) returned them.
    type: list
    elements: str
    default: []
  lifetime_s:
    description: After this time, sshd refuses the key.
    type: float
    default: 86400
extends_documentation_fragment:
  - instinct.acceptance.sysroot
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
    details: Nothing is tried, made or removed.
"""

EXAMPLES = r"""
- name: Remove every key that a fabric job has left on this node
  instinct.acceptance.job_key:
    state: absent
  become: true
"""

RETURN = r"""
needed:
  description: The names of the O(peers) that have to authorize the key.
  returned: when offered
  type: list
  elements: str
ssh_config:
  description: The file that the job's ssh must read, or null if the user's own will do.
  returned: when offered
  type: str
public_key:
  description: The public half of the key.
  returned: when a key was made
  type: str
sources:
  description: The addresses from which the head node reaches those nodes.
  returned: when a key was made
  type: list
  elements: str
removed:
  description: The ids of the keys that were removed.
  returned: when absent
  type: list
  elements: str
kept:
  description: Why a key was not removed, by its id.
  returned: when absent
  type: dict
"""

import re
from collections.abc import Sequence
from typing import Any, TypedDict

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.base.machine import Machine, Unreadable
from ..module_utils.base.options import SYSROOT_OPTIONS
from ..module_utils.collect.sshd import HOST_KEY
from ..module_utils.jobs.ssh_key import key_grant, key_offer
from ..module_utils.tools.rccl.request import HOST_NAME

OPTIONS: dict[str, dict[str, Any]] = {
    "state": {"type": "str", "required": True, "choices": ["offered", "authorized", "absent"]},
    "ids": {"type": "list", "elements": "str", "default": []},
    "user": {"type": "str", "default": "root"},
    "peers": {"type": "dict", "default": {}},
    "patience_s": {"type": "float", "default": 600},
    "public_key": {"type": "str", "no_log": False},
    "sources": {"type": "list", "elements": "str", "default": []},
    "lifetime_s": {"type": "float", "default": 86400},
}
DEFAULTS = {name: option.get("default") for name, option in OPTIONS.items()}


class Params(TypedDict):
    state: str
    ids: list[str]
    user: str
    peers: dict[str, key_offer.Peer]
    patience_s: float
    public_key: str
    sources: list[str]
    lifetime_s: float
    sysroot: str
    tool_folders: list[str]


class Reply(key_offer.Offer, total=False):
    changed: bool
    skipped: bool
    msg: str
    removed: list[str]
    kept: dict[str, str]


def _require(what: str, pattern: str | re.Pattern[str], words: Sequence[object]) -> None:
    if bad := [word for word in words if not word or not re.fullmatch(pattern, str(word))]:
        raise Unreadable(f"expected {what}, got {str(bad[0])[:80]!r}")


def _check(params: Params) -> None:
    """All of these end up in paths or in ssh's files."""
    authorizing = params["state"] == "authorized"
    _require("an id", r"[A-Za-z0-9]+", params["ids"])
    _require("a name or address", HOST_NAME, [params["user"]])
    for peer in params["peers"].values():
        address = peer.get("address")
        _require("a name or address", HOST_NAME, [address, peer.get("default_address") or address])
        _require("a port", r"[0-9]{1,5}", [peer.get("port")])
        _require("a public key", HOST_KEY, peer.get("host_keys") or [None])
    _require("a public key", HOST_KEY, [params["public_key"]] * authorizing)
    _require("an IPv4 address", r"[0-9.]+", params["sources"] or [None] * authorizing)
    if params["state"] != "absent" and len(params["ids"]) != 1:
        raise Unreadable("exactly one id is needed")


def _remove(machine: Machine, ids: list[str], check_mode: bool) -> Reply:
    present = dict.fromkeys([*key_offer.offered(machine), *key_grant.granted(machine)])
    due = [key_id for key_id in present if key_id in (ids or present) or key_grant.has_expired(machine, key_id)]
    kept = {key_id: "its job is running" for key_id in due if key_offer.in_use(machine, key_id)}
    for key_id in (key_id for key_id in due if key_id not in kept and not check_mode):
        try:
            key_offer.withdraw(machine, key_id)
            key_grant.revoke(machine, key_id)
        except OSError as error:
            kept[key_id] = f"{error.filename}: {error.strerror}"
    removed = [key_id for key_id in due if key_id not in kept]
    return {"changed": bool(removed), "removed": removed, "kept": kept}


def act(params: Params, check_mode: bool) -> Reply:
    _check(params)
    machine = Machine(params["sysroot"], params["tool_folders"])
    if params["state"] == "absent":
        return _remove(machine, params["ids"], check_mode)
    if check_mode:
        return {"changed": False, "skipped": True, "msg": "No key is made in check mode."}
    key_id, user = params["ids"][0], params["user"]
    if params["state"] == "offered":
        reply = key_offer.offer(machine, key_id, user, params["peers"], params["patience_s"])
        return {**reply, **Reply(changed=bool(reply["ssh_config"]))}
    key_grant.authorize(machine, key_id, user, params["public_key"], params["sources"], params["lifetime_s"])
    return {"changed": True}


def main() -> None:
    module = AnsibleModule(argument_spec={**OPTIONS, **SYSROOT_OPTIONS}, supports_check_mode=True)
    try:
        module.exit_json(**act(module.params, module.check_mode))
    except (Unreadable, OSError) as problem:
        module.fail_json(msg=str(problem))


if __name__ == "__main__":
    main()
