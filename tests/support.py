"""Drives the product on simulated nodes: through ansible-runner, or faster, in this process."""

import json
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import ansible_runner
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine, Unreadable
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.gather import (
    gather,
    load_driver,
    needs_driver,
)
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.nics import gather_nics
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs.control import Jobs
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.catalog import TOOLS
from ansible_collections.instinct.acceptance.plugins.modules import evidence_copy, gpu_inventory, job_key, test_plan
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.catalog import check_for
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.profile import load_profile
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.settings import Tags
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.checks import STAGES
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run import closing, opening, waiting
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.errors import ModuleFailed, Unreachable
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.load import advance_load
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.node import NodeRun
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.session import Session
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict.fleet import utc_today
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


def waiver(check=None, **more):
    named = {"check": check} if check else {}
    return {**named, "reason": "agreed with the vendor", "owner": "dc-ops", "expires": "2999-01-01", **more}


def repair(check=None, **more):
    named = {"check": check} if check else {}
    return {**named, "date": utc_today(), "ticket": "T-1", "by": "the vendor", "action": "reseated", **more}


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
    """A fleet of simulated nodes and one record of it. `accept` does what accept.yml does, in this process."""

    def __init__(self, folder, nodes):
        self.folder, self.nodes = Path(folder), nodes
        self.results = self.folder / "results"
        self.host_variables = {host: {} for host in nodes}
        self.unreachable = set()
        self.progress = []
        self._shared = {}

    def _variables(self, shared):
        def of(host):
            if host not in self.nodes:
                return None
            place = {"dir": str(self.results), "sysroot": str(self.nodes[host].root), "group": "rack"}
            given = {**place, **self.host_variables.get(host, {}), **shared}
            return {f"acceptance_{name}": value for name, value in given.items()}

        return of

    def _node(self, session, host):
        def call(module, arguments, _become):
            if host in self.unreachable:
                raise Unreachable("connection timed out")
            machine = Machine(arguments["sysroot"], arguments["tool_folders"])
            if module == "gpu_inventory":
                reply = gpu_inventory.act(arguments, session.fleet["check_mode"])
            elif module == "nic_inventory":
                reply = gather_nics(machine)
            elif module == "evidence_copy":
                reply = evidence_copy.act(arguments, session.fleet["check_mode"])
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

        return NodeRun(session, host, call, lambda: self._variables(self._shared)(host).get("acceptance_bmc"))

    def _wait(self, session, hosts, advance, while_running):
        """Rounds of one poll each. Returns whether the run ended with tests still running."""
        while True:
            for host in hosts:
                waiting.poll(self._node(session, host), advance)
            with mock.patch.object(waiting, "FIRST_PAUSE_S", 0):
                progress = waiting.end_round(session, hosts, 5, self.progress.append)
            if not progress["rounds"]:
                return progress["left_running"]
            if while_running:
                while_running()

    def accept(self, limit=None, check_mode=False, while_running=None, as_role=False, **shared):
        """`shared` holds variables without their prefix. `while_running` is called between polls."""
        self._shared = shared
        variables, hosts, said = self._variables(shared), limit or list(self.nodes), []
        session, fleet = Session(self.folder / "session"), {"host_pattern": "all", "inventory_hosts": list(self.nodes)}
        details = {"check_mode": check_mode, **({} if as_role else fleet)}
        run = opening.open_run(session, opening.read_settings(hosts, variables, Tags()), details, os.getpid())
        for host in hosts:
            self._node(session, host).first_contact()
        for stage in STAGES:
            opening.add_to_plans(session, stage, TOOLS)
        left_running = run["load"] and self._wait(session, hosts, advance_load, while_running)
        if "fabric" in run["stages"] and not left_running:
            for host in hosts:
                waiting.read_nics(self._node(session, host))
            self._wait(session, [] if check_mode else hosts, waiting.advance_fabric, while_running)
        closing.close_run(session, variables, said.append)
        for host in hosts:
            said += filter(None, [self._node(session, host).copies.send_those_due()])
        return Outcome(all(session.host(host)["result"]["passed"] for host in hosts), "\n".join(said), self.results)

    def stored(self, say, **shared):
        given = {f"acceptance_{name}": value for name, value in {"dir": str(self.results), **shared}.items()}
        return closing.StoredFleet(given, self._variables(shared), say, lambda _pattern: list(self.nodes))

    def report(self, **shared):
        said = []
        summary = closing.report(self.stored(said.append, **shared))
        return Outcome(summary["verdict"] == "accepted", "\n".join(said), self.results)
