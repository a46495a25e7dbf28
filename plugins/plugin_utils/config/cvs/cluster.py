"""CVS's cluster.json, as hosts and variables."""

from __future__ import annotations

import getpass
from dataclasses import dataclass, field

from ....module_utils.tools.rccl.request import HOST_NAME
from ...checks.rccl.runs import environment
from ...model import values
from ...model.values import BadInput, within
from .document import filled_in, read_document

SEARCH_PATHS = {"PATH": "acceptance_fabric_path", "LD_LIBRARY_PATH": "acceptance_fabric_library_path"}
USED_KEYS = (
    "username",
    "priv_key_file",
    "head_node_dict",
    "node_dict",
    "env_vars",
    "home_mount_dir_name",
    "node_dir_name",
)


@dataclass
class Cluster:
    hosts: dict[str, dict[str, str]]
    variables: dict[str, str | list[str] | dict[str, str]]
    warnings: list[str] = field(default_factory=list)


def address(value: object) -> str:
    if not HOST_NAME.fullmatch(values.text(value)):
        raise BadInput(f"{values.text(value)[:80]!r} is not a host name or an IPv4 address")
    return values.text(value)


def _given(value: object) -> str | None:
    return None if str(value).strip().upper() in ("", "NA", "N/A", "NONE") else values.text(value)


def _host(value: object) -> dict[str, str]:
    node = {
        str(key).lower(): _given(item)
        for key, item in values.mapping(value).items()
        if str(key).lower().endswith("_ip")
    }
    names = {"vpc_ip": "acceptance_fabric_address", "bmc_ip": "cvs_bmc_ip"}
    return {names[values.known_name(key, names, "key")]: item for key, item in node.items() if item}


def read_cluster(path: str) -> Cluster:
    cluster: Cluster = within(path, _cluster, path)
    return cluster


def _cluster(path: str) -> Cluster:
    written = {key.strip().lower(): value for key, value in read_document(path).items()}
    login = filled_in({"username": written.get("username", "{user-id}")}, getpass.getuser())
    user: str = within("username", values.text, login["username"])
    names = (str(written.get("home_mount_dir_name", "home")), str(written.get("node_dir_name", "root")))
    document = filled_in({key: value for key, value in written.items() if key in USED_KEYS}, user, *names)
    hosts = within("node_dict", values.mapping_of(_host, keys=address), document.get("node_dict"))
    if not hosts:
        raise BadInput("node_dict lists no node")
    head = _given(within("head_node_dict", values.mapping, document.get("head_node_dict")).get("mgmt_ip"))
    cluster = Cluster(hosts, {}, [f"the key '{key}' is not used" for key in written if key not in USED_KEYS])
    cluster.variables.update(
        ansible_user=user, acceptance_fabric_head=head if head and head in hosts else next(iter(hosts))
    )
    if user != "root":
        cluster.variables["acceptance_fabric_user"] = user
    if key_file := _given(document.get("priv_key_file")):
        cluster.variables["ansible_ssh_private_key_file"] = key_file
    _add_environment(cluster, within("env_vars", environment, document.get("env_vars")))
    return cluster


def _add_environment(cluster: Cluster, env: dict[str, str]) -> None:
    for name, value in env.items():
        folders = [folder for folder in value.split(":") if folder not in (f"${name}", f"${{{name}}}", "")]
        if "$" in ("".join(folders) if name in SEARCH_PATHS else value):
            raise BadInput(f"env_vars: {name} refers to another variable; put it in an environment script instead")
        if name in SEARCH_PATHS:
            cluster.variables[SEARCH_PATHS[name]] = folders
        if name == "PATH":
            cluster.variables["acceptance_tool_folders"] = folders
    if others := {name: value for name, value in env.items() if name not in SEARCH_PATHS}:
        cluster.variables["acceptance_fabric_env"] = others
