"""The real lldpd, ping and iproute2, on rails of virtual cables."""

import csv
import json
import pwd
import subprocess

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Completed, Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.network_settings.routes import Routing
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.reading import Reading

from extensions.simulator.subjects.network import RAILS, interface_of
from tests.system.rig import wait_until
from tests.system.rig.cluster import switch_port

TRAFFIC = ("rdma_loopback", "rdma_host", "rdma_gpu", "rccl_pairs", "rccl_groups", "rccl_cluster")
OVERRIDES = {
    **{f"fabric.{name}": {"enabled": False} for name in TRAFFIC},
    **{check: {"required": True} for check in ("nic.routing", "fabric.cabling")},
    "fabric.mesh": {"required": True, "cross_rail": True},
    "fabric.launch": {"require_memlock": False},  # The limit is this machine's.
}


def start_leaf(rig, rail, ports):
    """An lldpd in the hub that speaks for one switch. It ends with the hub."""
    settings = [f"system hostname leaf-{rail}", f"system chassisid chassis-{rail}", "lldp portidsubtype ifname"]
    settings += ["lldp tx-interval 2", "lldp tx-hold 300"]
    script = 'mount -t tmpfs tmpfs /run; echo "$1" >/run/settings; exec lldpd -O /run/settings -I "$2" >/dev/null 2>&1'
    text = "\n".join(f"configure {setting}" for setting in settings)
    rig.run(["unshare", "--mount", "sh", "-ec", script, "sh", text, ",".join(ports)])


@pytest.fixture(scope="module")
def rig(start_module_rig):
    def prepare(node):
        node.remove("usr/sbin/lldpcli")
        user = pwd.getpwnam("_lldpd")  # Debian's lldpcli runs as this user.
        node.append("etc/passwd", ":".join(map(str, user)))
        node.append("etc/group", f"_lldpd:x:{user.pw_gid}:")

    rig = start_module_rig(5, prepare=prepare)
    crossed = {("node02", 1): 2, ("node02", 2): 1}
    for leaf in RAILS:
        cables = [(node, rail) for node in rig.nodes.values() for rail in RAILS]
        start_leaf(rig, leaf, [switch_port(*it) for it in cables if crossed.get((it[0].name, it[1]), it[1]) == leaf])
    for node in rig.nodes.values():
        node.ssh("sudo lldpd -I 'ens*' >/dev/null 2>&1")
    for node in rig.nodes.values():
        listed = "sudo lldpcli -f keyvalue show neighbors summary"
        wait_until(lambda: node.ssh(listed, check=False).stdout.count("name=leaf-") == 8, "LLDP", 120)  # noqa: B023
    rig.run(["ip", "link", "set", "dev", switch_port(rig["node03"], 4), "mtu", "1500"])
    rig.run(["ip", "link", "set", "dev", "leaf4", "mtu", "9000"])
    rig["node05"].ssh(f"sudo ip route delete default dev {interface_of(5)} table 106")
    return rig


@pytest.fixture(scope="module")
def run(rig):
    return rig.play("accept.yml", acceptance_stages="fabric", acceptance_overrides=OVERRIDES, acceptance_poll_seconds=5)


def test_crossed_cables_a_small_mtu_and_a_missing_route_are_named(rig, run):
    found = {
        (host, entry["id"], entry["subject"], entry["status"]): entry["observed"]
        for host, node in rig.verdict()["nodes"].items()
        for entry in node["checks"]
        if entry["stage"] == "fabric" and (entry["status"] in ("fail", "unknown") or host in ("node01", "node04"))
    }
    assert {key for key in found if key[3] != "pass"} == {
        ("node02", "fabric.cabling", "bnxt_re2", "fail"),
        ("node02", "fabric.cabling", "bnxt_re0", "fail"),
        ("node03", "fabric.mesh", "bnxt_re5", "fail"),
        ("node05", "nic.routing", "bnxt_re4", "fail"),
    }, run.output
    assert "small packets pass" in found["node03", "fabric.mesh", "bnxt_re5", "fail"]
    assert "16 probes were answered" in found["node01", "fabric.mesh", "", "pass"]


def test_the_map_is_written_as_found(rig, run):
    rows = list(csv.DictReader((rig.results / "cabling.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == 40 and all(row["port"] == switch_port(rig[row["node"]], row["rail"]) for row in rows)
    assert [(row["node"], row["switch"]) for row in rows if row["switch"] != f"leaf-{row['rail']}"] == [
        ("node02", "leaf-2"),
        ("node02", "leaf-1"),
    ]


LINKS = """link add name nic0 up type veth peer name far0
link add name nic1 up type veth peer name far1
link set far0 up
link set far1 up
address add 10.1.0.1/31 dev nic0
address add 10.2.0.1/31 dev nic1
address add fd01::1/64 dev nic0 nodad
address add fd02::1/64 dev nic1 nodad
"""
OWN_TABLE = "route add default via 10.2.0.0 table 102"
OTHERS_DEFAULT = "route add default via 10.1.0.0"
LAYOUTS = {
    "no route": [OTHERS_DEFAULT],
    "the guide's": [OTHERS_DEFAULT, OWN_TABLE, "rule add from 10.2.0.1 table 102"],
    "a table without its rule": [OTHERS_DEFAULT, OWN_TABLE],
    "a rule for a subnet": [OWN_TABLE, "rule add from 10.2.0.0/16 table 102"],
    "a rule for marked packets": [OTHERS_DEFAULT, OWN_TABLE, "rule add fwmark 7 table 102"],
    "a rule for the interface": [OTHERS_DEFAULT, OWN_TABLE, "rule add oif nic1 table 102"],
    "a route for each rail": [OTHERS_DEFAULT, "route add 10.2.0.0/16 via 10.2.0.0 mtu 1400"],
    "defaults by metric": [f"{OTHERS_DEFAULT} metric 1", "route add default via 10.2.0.0 metric 2"],
    "IPv6": [
        "route add default via fd01::2",
        "route add default via fd02::2 table 102",
        "rule add from fd02::1 table 102",
    ],
}


class Namespace(Machine):
    """Each command runs in a new network namespace with this layout."""

    def __init__(self, layout, version):
        super().__init__()
        self.script = "printf '" + LINKS + "' | ip -batch -; " + "".join(f"ip -{version} {line}; " for line in layout)

    def run(self, argv, *_options):
        command = ["unshare", "--net", "sh", "-ec", f'{self.script} exec "$@"', "sh", *argv]
        done = subprocess.run(command, capture_output=True, text=True)
        return Completed(argv, done.returncode, done.stdout, done.stderr)

    def route_get(self, *words):
        return json.loads(self.run(["ip", "-j", "route", "get", *words]).stdout)[0]


@pytest.mark.parametrize("name", LAYOUTS)
def test_routes_are_followed_as_the_kernel_follows_them(name):
    version, own, peer = (6, "fd02::1", "fd09::1") if name == "IPv6" else (4, "10.2.0.1", "10.2.7.1")
    machine = Namespace(LAYOUTS[name], version)
    route, bound = (
        Routing(Reading(machine), version).route_of(own, "nic1"),
        machine.route_get(peer, "from", own, "oif", "nic1"),
    )
    assert (route["gateway"], route["mtu"]) == (bound.get("gateway"), bound.get("metrics", [{}])[0].get("mtu"))
    assert route["leaves_by"] == [machine.route_get(peer if route["gateway"] else "10.2.0.0", "from", own)["dev"]]
