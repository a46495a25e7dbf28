"""Whole runs with the product's own record, ledger and plan, which can be killed or meet a full disk at any write."""

import errno
import functools
import gc
import os
import tempfile
from pathlib import Path
from unittest import mock

from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.settings import SettingsReader
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.checks import STAGES
from ansible_collections.instinct.acceptance.plugins.plugin_utils.records.archive import Archive
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run import opening
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.load import advance_load
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.node import NodeRun
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.session import Session
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict.fleet import judge_fleet, recorded_settings
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict.for_the_node import ForTheNode
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict.node_record import NodeRecord

from tests.simulation import nodes
from tests.simulation.truth import BURN_IN

PROFILE = Path(__file__).with_name("profile.yml")
_reader = functools.cache(SettingsReader)
_add, _judge = Archive.add, NodeRecord._judge


class Controller:
    def __init__(self, truth):
        self.truth, self.scratch = truth, tempfile.TemporaryDirectory()
        self.overrides, self.fleet, self._judged = None, None, {}
        self._archive = functools.cache(Archive)  # No file is altered here, so each is read once.
        self.burn_ins_without_cause, self.jobs_started = [], 0

    def _settings(self, **variables):
        given = {
            "dir": f"{self.scratch.name}/{self.truth.folder}",
            "profile": str(PROFILE),
            "trial": False,
            **variables,
        }
        given |= {"repairs": self.truth.repairs, "waivers": self.truth.waivers}
        given |= {} if self.overrides is None else {"overrides": self.overrides}
        return _reader().read({f"acceptance_{name}": value for name, value in given.items()})

    def _call(self, name, module, request, _become):
        truth, server = self.truth, self.truth.names[name]
        if module == "gpu_inventory":
            self._read = truth.read(name)
            return nodes.inventory(server)
        if module == "evidence_copy":
            return nodes.keep_or_fetch(server, request)
        for job in server.jobs:
            job["collected"] |= job["id"] in request.get("collected", [])
        started = self._start(name, server, request) if request.get("steps") else None
        shown = [job for job in server.jobs if not job["collected"] or job["id"] in request.get("job_ids", [])]
        return {"started": started, "jobs": [nodes.job_status(truth, server, job, request) for job in shown]}

    def _start(self, name, server, request):
        if any(not job["collected"] for job in server.jobs):
            return None
        self.jobs_started += 1
        if any(step["check"] == BURN_IN for step in request["steps"]):
            suspected = server.tools_broken or any(server.parts & {it.part, *it.fellows} for it in self.truth.faults)
            if self.truth.last_burn_in.pop((self.truth.folder, name), None) == server.setup and not (
                self._forced or suspected
            ):
                self.burn_ins_without_cause.append(name)
        return nodes.start_job(self.truth, server, request)

    def _store(self, archive, run_id, name, kind, data, *more):
        self._writes_left -= 1
        if self._writes_left < 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        _add(archive, run_id, name, kind, data, *more)
        truth, server = self.truth, self.truth.names[name]
        if kind == "inventory":
            truth.stored_reading(name, self._read)
        elif kind == "repair":
            truth.repair_was_recorded(name, data["repair"])
        elif kind == "step":
            job = next(job for job in server.jobs if job["id"] == data["job_id"])
            for fault in job["faults"][data["step_id"]]:
                fault.folders.add(truth.folder)
            if data["key"] == BURN_IN:
                ran_here = (
                    job["context"]["run"] == run_id and not server.tools_broken and not job["faults"][data["step_id"]]
                )
                truth.last_burn_in[truth.folder, name] = server.setup if ran_here else (None,)

    def _judge_once(self, record, piece, rule):
        """The checks are pure, and are not what is being tried here."""
        key = piece.path, rule.id, rule.limits.get("min_busbw_gbps")
        return self._judged.get(key) or self._judged.setdefault(key, _judge(record, piece, rule))

    def accept(self, hosts, **how):
        with mock.patch.object(NodeRecord, "_judge", lambda *arguments: self._judge_once(*arguments)):
            return self._accept(hosts, **how)

    def _accept(self, hosts, writes=1000, wait=True, **variables):
        """After so many writes the disk is full, or the controller is killed, which leaves the same on record."""
        self.truth.run += 1
        self._writes_left, self._forced = writes, variables.get("force")
        settings, session = self._settings(**variables), Session(Path(self.scratch.name) / "session")
        opening.open_run(session, dict.fromkeys(hosts, settings), {"check_mode": False}, os.getpid())
        session.archive = self._archive(session.fleet["dir"])
        session.fleet["planned"] = {stage: ["agfhc", "rccl"] for stage in STAGES}
        runs = [NodeRun(session, name, functools.partial(self._call, name)) for name in hosts]
        try:
            with mock.patch.object(Archive, "add", lambda *arguments: self._store(*arguments)):
                for node in runs:
                    node.first_contact()
                for node in runs:
                    while not (advance_load(node) and not wait) and not node.state.get("done"):
                        pass
        except OSError:
            pass
        else:
            session.archive.seal(session.fleet["run_id"])
        verdicts = self._verdicts(session.archive, settings)
        for node in runs if self._writes_left >= 0 else ():
            node.state["copies_due"] = ForTheNode(
                self.fleet.ledger, self.fleet.nodes[node.host], session.fleet["run_id"]
            ).copies()
            node.copies.send_those_due()
        return verdicts

    def _verdicts(self, archive, now):
        runs, settings = archive.runs(), {}
        for host, recorded in recorded_settings(runs).items():
            settings[host] = type(recorded)(recorded.profile, {**recorded.options, "waivers": now.waivers})
        with mock.patch.object(gc, "freeze"):
            self.fleet = judge_fleet(archive, runs, settings, retired=settings.keys() - self.truth.names.keys())
        return {name: node.verdict for name, node in self.fleet.nodes.items()}

    def not_passed(self, name):
        results = self.fleet.nodes[name].results if self.fleet and name in self.fleet.nodes else []
        return [(it.id, it.status, it.finding.observed) for it in results if it.status not in ("pass", "warn")]
