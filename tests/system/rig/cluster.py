"""A hub with switches and no route out, the nodes on those switches, and the controller."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from extensions.simulator.fleet import write_fleet
from extensions.simulator.subjects.network import RAILS, gateway_of, interface_of, ip_of

from . import image
from .node import RigNode, children_of

PROJECT = Path(__file__).parents[3]
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# The hub's pid 1 reads a pipe from the test process. However that process ends, all of the rig ends with it.
HUB = """
mount --rbind /proc outer-proc
mount -t proc proc /proc
mount -t tmpfs tmpfs /dev/shm
mount --bind hosts /etc/hosts
ip link set lo up
ip link add name switch type bridge
ip address add 10.77.0.1/16 dev switch
ip link set switch up
echo 1 >/proc/sys/net/ipv4/ip_forward
echo ready
cat
true
"""
DOMAIN = ".cluster.test"
# Their indexes put them before eth0 in the kernel's list, where they do the most harm.
DEAD_ENDS = """
link add name docker0 index 100 up type veth peer name container0 index 900
link add name rail0 index 101 up type veth peer name leaf0 index 901
link set container0 up
link set leaf0 up
address add 172.17.0.1/16 dev docker0
address add 10.200.0.{rail}/31 dev rail0"""
# The backend: a leaf for each rail, routed by the hub, and on the nodes the tables and rules of AMD's guide.
LEAF = """link add name leaf{rail} mtu 9000 up type bridge
address add {gateway}/16 dev leaf{rail}"""
CABLE = "link add name {port} mtu 9000 master leaf{rail} up type veth peer name {interface} mtu 9000 netns {pid}"
RAIL = """link set {interface} up
address add {address}/16 dev {interface}
route add default via {gateway} dev {interface} table {table}
rule add from {address} table {table}"""


def switch_port(node, rail):
    return f"swp{node.spec['number']}r{rail}"


def _ip(pid, commands):
    ip = ["nsenter", "--target", str(pid), "--net", "ip", "-batch", "-"]
    subprocess.run(ip, input="\n".join(commands) + "\n", text=True, check=True, env={"PATH": SYSTEM_PATH})


def hosts_file(names):
    return "127.0.0.1 localhost\n" + "".join(f"{address} {name}\n" for address, name in names.items())


def address_of(number):
    return f"10.77.{1 + number // 256}.{number % 256}"


class Controller:
    """One ansible-playbook process."""

    def __init__(self, process, log):
        self.process, self.log = process, log

    @property
    def output(self):
        return self.log.read_text()

    @property
    def returncode(self):
        """None while it runs."""
        return self.process.poll()

    def wait(self, timeout_s=900):
        try:
            self.process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"the playbook did not end:\n{self.output}") from None
        return self

    def kill(self):
        """kill -9 of its process group."""
        for leader in children_of(self.process.pid):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(leader, signal.SIGKILL)
        self.process.wait()


class Rig:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.results = self.folder / "results"
        self.inventory = self.folder / "inventory.json"
        self.nodes = {}
        self.domain = ""
        self.ssh_options = ["-F", str(self.folder / "ssh_config")]
        self._processes = []
        self._runs = itertools.count(1)
        self._hub = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def __getitem__(self, name):
        return self.nodes[name]

    def start(self, count, faults=None, prepare=None, as_delivered=False, **spec):
        """Boot nodes made by write_fleet. `prepare(node)` may change each folder before it is mounted.

        Nodes `as_delivered` do not trust each other, know each other only by fully qualified names, and have a docker0
        and rails that lead nowhere. The inventory then has those names too.
        """
        self.domain = DOMAIN if as_delivered else ""
        folders = write_fleet(self.folder / "fleet", count, faults, python="/usr/bin/python3", **spec)
        addresses = {name: address_of(node.spec["number"]) for name, node in folders.items()}
        self._make_keys(addresses)
        self._start_hub(hosts_file({address: f"{name}{DOMAIN} {name}" for name, address in addresses.items()}))
        chassis = {}
        for name, node in folders.items():
            names = {address: other + self.domain for other, address in addresses.items()}
            if as_delivered:  # As Debian's installer writes it.
                names["127.0.1.1"] = f"{names.pop(addresses[name])} {name}"
            image.prepare(node, self.folder, hosts_file(names), trusting=not as_delivered)
            if prepare:
                prepare(node)
            scratch = self.folder / "scratch" / name
            scratch.mkdir(parents=True)
            script = ["bash", Path(__file__).with_name("chassis.sh"), node.root, scratch, name]
            chassis[name] = self._start([*self._enter, "unshare", "--mount", "--net", "--uts", *script])
        for name, process in chassis.items():
            self.nodes[name] = RigNode(self, int(self._first_line(process)), addresses[name])
            self._plug_in(self.nodes[name])
        for node in self.nodes.values():
            node.wait_for_boot()
        self.write_inventory()
        return self

    def stop(self):
        if self._hub:
            self._hub.stdin.close()
        for process in reversed(self._processes):
            process.wait(60)
            for pipe in filter(None, (process.stdin, process.stdout)):
                pipe.close()
        self._processes, self._hub = [], None
        image.keep_bytecode(self.folder / "fleet/nodes/node01")
        for bulky in ("fleet", "scratch"):
            shutil.rmtree(self.folder / bulky, ignore_errors=True)

    def write_inventory(self, variables=None, host_variables=None, groups=None):
        """`host_variables` is {node: {...}} and `groups` is {group: [node, ...]}."""
        connection = {
            "ansible_user": image.LOGIN,
            "ansible_python_interpreter": "/usr/bin/python3",
            "ansible_pipelining": True,
            "ansible_ssh_common_args": " ".join(self.ssh_options),
            "acceptance_dir": str(self.results),
        }
        everything = {
            "vars": {**connection, **(variables or {})},
            "hosts": {name + self.domain: (host_variables or {}).get(name) for name in self.nodes},
            "children": {group: {"hosts": dict.fromkeys(names)} for group, names in (groups or {}).items()},
        }
        self.inventory.write_text(json.dumps({"all": everything}, indent=1))

    def run(self, argv, check=True):
        """Run a command where the controller runs."""
        done = subprocess.run([*self._enter, *argv], stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if check and done.returncode:
            raise RuntimeError(f"{argv} exited {done.returncode}: {done.stdout}{done.stderr}")
        return done

    def spawn(self, playbook, *arguments, env=None, **variables):
        """Start a playbook (a path from the project's root, or a full name) with extra variables."""
        log = self.folder / f"playbook-{next(self._runs)}.log"
        environment = {
            **os.environ,
            "ANSIBLE_CONFIG": str(PROJECT / "ansible.cfg"),
            "ANSIBLE_HOME": str(self.folder / "ansible"),
            "ANSIBLE_NOCOLOR": "1",
            # A socket's path must be short. The hub's /dev/shm is its own.
            "ANSIBLE_SSH_CONTROL_PATH_DIR": "/dev/shm/ssh",
            "ANSIBLE_TIMEOUT": "60",
            **(env or {}),
        }
        command = [sys.executable, "-m", "ansible", "playbook", "-i", self.inventory, playbook, *arguments]
        with log.open("w") as output:
            process = subprocess.Popen(
                [*self._enter, "setsid", "env", "-C", PROJECT, *command, "-e", json.dumps(variables)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=environment,
                start_new_session=True,
            )
        self._processes.append(process)
        return Controller(process, log)

    def play(self, playbook, *arguments, **variables):
        return self.spawn(playbook, *arguments, **variables).wait()

    def verdict(self):
        return json.loads((self.results / "verdict.json").read_text())

    def verdicts(self):
        return {name: node["verdict"] for name, node in self.verdict()["nodes"].items()}

    def not_passed(self, name):
        """The node's worst result for each check that did not pass, by check id. A warning counts as a pass."""
        entries = reversed(self.verdict()["nodes"][name]["checks"])
        return {entry["id"]: entry for entry in entries if entry["status"] not in ("pass", "warn")}

    def _start(self, argv, stdin=subprocess.DEVNULL):
        with (self.folder / "console.log").open("a") as console:
            process = subprocess.Popen(
                argv,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=console,
                cwd=self.folder,
                env={"PATH": SYSTEM_PATH},
                start_new_session=True,
            )
        self._processes.append(process)
        return process

    def _first_line(self, process):
        if line := process.stdout.readline():
            return line
        raise RuntimeError(f"the rig did not start: {(self.folder / 'console.log').read_text()}")

    def _make_keys(self, addresses):
        for name in ("login", *(f"host-{name}" for name in addresses)):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / name], check=True)
        known = [
            f"{name}*,[{name}*]:*,{address} " + (self.folder / f"host-{name}.pub").read_text()
            for name, address in addresses.items()
        ]
        (self.folder / "known_hosts").write_text("".join(known))
        (self.folder / "ssh_config").write_text(
            f"User {image.LOGIN}\nIdentityFile {self.folder}/login\nIdentitiesOnly yes\nIdentityAgent none\n"
            f"UserKnownHostsFile {self.folder}/known_hosts\nBatchMode yes\n"
        )

    def _start_hub(self, hosts):
        (self.folder / "hosts").write_text(hosts)
        (self.folder / "outer-proc").mkdir()
        namespaces = ["unshare", "--mount", "--net", "--pid", "--fork", "--kill-child"]
        self._hub = self._start([*namespaces, "bash", "-ec", HUB], stdin=subprocess.PIPE)
        self._first_line(self._hub)
        (self._hub_pid,) = children_of(self._hub.pid)
        self._enter = ["nsenter", "--target", str(self._hub_pid), "--mount", "--net", "--pid"]
        _ip(self._hub_pid, [LEAF.format(rail=rail, gateway=gateway_of(rail)) for rail in RAILS])

    def _plug_in(self, node):
        cable = f"link add name {node.name} index {1000 + node.spec['number']} master switch up type veth"
        cable += f" peer name eth0 index 800 netns {node.pid}"
        port = f"link set lo up\naddress add {node.address}/16 dev eth0\nlink set eth0 up"
        if self.domain:
            port += DEAD_ENDS.format(rail=2 * node.spec["number"])
        _ip(self._hub_pid, [cable])
        _ip(node.pid, [port])
        self._cable_rails(node)

    def _cable_rails(self, node):
        cables, rails = [], []
        for rail in RAILS:
            names = {"rail": rail, "interface": interface_of(rail), "gateway": gateway_of(rail), "table": 101 + rail}
            cables.append(CABLE.format(port=switch_port(node, rail), pid=node.pid, **names))
            rails.append(RAIL.format(address=ip_of(node, rail), **names))
        _ip(self._hub_pid, cables)
        _ip(node.pid, rails)
