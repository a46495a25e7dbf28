"""Drives the product on simulated nodes: through ansible-runner, or faster, in this process."""

import json
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import ansible_runner
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine, Unreadable
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.gather import (
    gather,
    load_driver,
    needs_driver,
)
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.nics import gather_nics
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs.control import Jobs
from ansible_collections.instinct.acceptance.plugins.modules import job_key, test_plan
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.catalog import check_for
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.profile import load_profile
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.settings import Tags
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run import fleet_steps
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.fabric import coordinate
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.load import Load
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.node import ModuleFailed, NodeRun, Unreachable
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.progress import describe
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.session import Session
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict.results import safely

ROOT = Path(__file__).parent.parent


@dataclass
class Outcome:
    passed: bool
    """Whether the exit status was 0, or would have been."""
    output: str
    folder: Path

    @property
    def document(self):
        return json.loads((self.folder / "verdict.json").read_bytes())

    def verdicts(self):
        return {host: node["verdict"] for host, node in self.document["nodes"].items()}

    def entries(self, host, check_id):
        return [entry for entry in self.document["nodes"][host]["checks"] if entry["id"] == check_id]

    def entry(self, host, check_id):
        """The check's worst result."""
        return self.entries(host, check_id)[0]

    def status(self, host, check_id):
        return self.entry(host, check_id)["status"]


def run_playbook(playbook, inventory, results, arguments="", **variables):
    """`playbook` is a path from the repository's root. `variables` become extra variables."""
    with tempfile.TemporaryDirectory() as private:
        run = ansible_runner.run(
            private_data_dir=private,
            project_dir=str(ROOT),
            playbook=str(playbook),
            cmdline=f"{f'-i {inventory}' if inventory else ''} {arguments}",
            extravars={"acceptance_dir": str(results), **variables},
            envvars={"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "ANSIBLE_NOCOLOR": "1"},
            quiet=True,
        )
        with run.stdout as output:
            return Outcome(run.rc == 0, output.read(), Path(results))


def facts_of(node, subsets=None):
    machine = Machine(str(node.root))
    if needs_driver(machine):
        load_driver(machine)
    return json.loads(json.dumps(gather(machine, subsets) if subsets else gather(machine)))


def findings(check_id, evidence, profile="mi355x", **limits):
    rule = load_profile(profile, {check_id: limits} if limits else None).rules[check_id]
    return safely(lambda: check_for(check_id).judge(evidence, rule))


_PLAN_DEFAULTS = {
    "steps": None,
    "env": {},
    "owner": "",
    "context": {},
    "job_ids": [],
    "latest": False,
    "known": [],
    "results": True,
    "collected": [],
    "cancel": False,
}


class Site:
    """A fleet of simulated nodes and one record of it. `accept` does what accept.yml does, in a tenth of the time."""

    def __init__(self, folder, nodes):
        self.folder, self.nodes = Path(folder), nodes
        self.results = self.folder / "results"
        self.host_variables = {host: {} for host in nodes}
        self.unreachable = set()
        self.progress = []

    def _variables(self, shared):
        def of(host):
            if host not in self.nodes:
                return None
            place = {"dir": str(self.results), "sysroot": str(self.nodes[host].root), "group": "rack"}
            given = {**place, **self.host_variables.get(host, {}), **shared}
            return {f"acceptance_{name}": value for name, value in given.items()}

        return of

    def _visit(self, session, host):
        def call(module, arguments, _become):
            if host in self.unreachable:
                raise Unreachable("connection timed out")
            machine = Machine(arguments["sysroot"], arguments["tool_folders"])
            if module == "gpu_inventory":
                loading = not session.fleet["check_mode"] and needs_driver(machine)
                reply = {"driver_loaded_now": loading and not load_driver(machine)}
                reply.update(gather(machine, timeout_s=arguments["timeout_s"], programs=arguments["programs"]))
            elif module == "nic_inventory":
                reply = gather_nics(machine)
            elif module == "job_key":
                reply = job_key.act({**job_key.DEFAULTS, **arguments}, check_mode=session.fleet["check_mode"])
            else:
                try:
                    for job_id in arguments.get("job_ids", []):
                        Jobs(machine).wait(job_id, 0.5)
                    reply = test_plan.act({**_PLAN_DEFAULTS, **arguments}, check_mode=False)
                except Unreadable as problem:
                    raise ModuleFailed(str(problem), getattr(problem, "code", "")) from problem
            return json.loads(json.dumps(reply))

        return NodeRun(session, host, call)

    def accept(self, limit=None, check_mode=False, between_looks=None, **shared):
        """`shared` holds variables without their prefix. `between_looks` is called while tests run."""
        variables, hosts, said = self._variables(shared), limit or list(self.nodes), []
        session = Session(self.folder / "session")
        about = {"check_mode": check_mode, "host_pattern": "all", "inventory_hosts": list(self.nodes)}
        fleet_steps.begin(session, fleet_steps.read_settings(hosts, variables, Tags()), about, os.getpid())
        for host in hosts:
            self._visit(session, host).begin(lambda host=host: variables(host).get("acceptance_bmc"))
        while sum(Load(self._visit(session, host)).advance()["waiting"] for host in hosts):
            states = fleet_steps.host_states(session, hosts)
            self.progress.append(describe(states))
            if not coordinate(session, states) and not session.fleet["wait"]:
                break
            if between_looks:
                between_looks()
        fleet_steps.finish(session, variables, said.append)
        return Outcome(all(session.host(host)["outcome"]["passed"] for host in hosts), "\n".join(said), self.results)

    def report(self, **shared):
        said, given = [], {f"acceptance_{name}": value for name, value in {"dir": str(self.results), **shared}.items()}
        summary = fleet_steps.report(given, self._variables(shared), said.append, lambda _pattern: list(self.nodes))
        return Outcome(summary["verdict"] == "accepted", "\n".join(said), self.results)
