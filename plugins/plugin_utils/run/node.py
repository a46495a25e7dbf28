"""One host within a run: calls its modules and records what they return."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import cast

from ...module_utils.base.facts import Inventory
from ...module_utils.base.machine import Facts
from ...module_utils.collect.nics import NicFacts
from ...module_utils.jobs.status import JobsReply
from ..checks.bmc import EVIDENCE as BMC
from ..checks.evidence import host_of
from ..checks.nic import NICS
from ..config import bmc
from ..config.fabric import declared_for_nics
from ..config.needed_programs import needed_programs, sourced_scripts
from ..config.settings import NodeSettings
from ..records.kinds import CONTACT, INVENTORY, OWED
from ..verdict.fabric import running_job
from ..verdict.fleet import judge_node, recorded_settings, utc_today
from ..verdict.history import History, has_a_slurm_job, own_jobs
from ..verdict.node_report import NodeReport
from . import hand_over
from .attestations import record_attestations
from .errors import BecomeFailed, ModuleFailed, Unreachable
from .event_log import add_event_log
from .fabric_watch import take_in_watches
from .job_key import remove_leftover_keys
from .node_copies import NodeCopies
from .related_hosts import relations
from .service import add_faults_from_before_the_reboot, since_before
from .session import Session

Call = Callable[[str, Mapping[str, object], bool], Facts]
"""Runs one of our modules with the given arguments, with or without privilege escalation."""


class NodeRun:
    def __init__(self, session: Session, host: str, call: Call, bmc_variable: Callable[[], object] = dict) -> None:
        """The BMC's login comes apart from the settings, because those are stored."""
        self.session, self.host, self._call, self._bmc_variable = session, host, call, bmc_variable
        self.state, self.copies = session.host(host), NodeCopies(self)

    @functools.cached_property
    def settings(self) -> NodeSettings:
        return self.session.settings_of(self.state)

    def save(self) -> None:
        self.session.save_host(self.host, self.state)

    def call(self, module: str, become: bool = True, **arguments: object) -> Facts:
        place = {"sysroot": self.settings["sysroot"], "tool_folders": self.settings["tool_folders"]}
        return self._call(module, {**place, **arguments}, become)

    def jobs(self, **arguments: object) -> JobsReply:
        return cast(JobsReply, self.call("test_plan", True, **arguments))

    def record(
        self, kind: str, data: Mapping[str, object], label: str = "", files: Mapping[str, bytes] | None = None
    ) -> None:
        self.session.archive.add(self.session.fleet["run_id"], self.host, kind, data, label, files)

    def record_reading(self, kind: str, data: Mapping[str, object]) -> None:
        """The node gets its copy first: the record's disk may be full."""
        self.record(kind, {**data, **self.copies.leave_if_faulty(kind, dict(data))})

    def history(self, host: str = "") -> History:
        with self.session.archive.locked():
            return History(self.session.archive.history_of(host or self.host))

    def judge(self) -> NodeReport:
        with self.session.archive.locked():
            self.session.archive.quiet_days.hold_to({self.host: self.settings})
            fleet = relations(self.session)
            others = fleet["hosts"].get(self.host, [])
            runs = self.session.archive.telling_runs(only_for="" if others else self.host)
            recorded = recorded_settings(runs) if others else {}
            settings = {self.host: self.settings, **{other: recorded[other] for other in others}}
            return judge_node(runs, self.host, settings, fleet["usual"], utc_today())

    def lost_contact(self, problem: Exception) -> None:
        what = "the module failed" if isinstance(problem, ModuleFailed) else "unreachable"
        what = "no root privileges" if isinstance(problem, BecomeFailed) else what
        self.record(CONTACT, {"problem": f"{what}: {' '.join(str(problem).split())[:600]}"})

    def _inventory(self) -> Inventory:
        arguments = {"timeout_s": self.settings["tool_timeout_seconds"], "programs": needed_programs(self.settings)}
        arguments["scripts"] = sourced_scripts(self.settings)
        if self.settings["in_service"]:
            arguments["earlier_boot"] = host_of(self.history().last_known).get("boot_id")
        try:
            return cast(Inventory, self.call("gpu_inventory", load_driver=not self.settings["in_service"], **arguments))
        except BecomeFailed as refusal:
            # What any user can see may be enough to reject the node, though never to accept it.
            try:
                facts = cast(Inventory, self.call("gpu_inventory", become=False, **arguments))
            except (Unreachable, ModuleFailed):
                raise refusal from None
            facts["become_problem"] = str(refusal)
            return facts

    def read_inventory(self, after_load: bool = False) -> Inventory:
        """Read and record the whole node, whatever the stages: identity and safety depend on all of it.

        Raises Unreachable or ModuleFailed, having recorded nothing.
        """
        facts = self._inventory()
        self._record_inventory(facts, after_load)
        return facts

    def _record_inventory(self, facts: Inventory, after_load: bool, more: Mapping[str, object] | None = None) -> None:
        add_event_log(facts, self._bmc_variable)
        if self.settings["slurm"]:
            facts["slurm"] = self.state.get("slurm") or {"obstacle": "Slurm, which was not asked"}
        if self.settings["in_service"]:
            previous = next(reversed(self.history().inventories), None)
            add_faults_from_before_the_reboot(facts, previous)
            facts["in_service"] = since_before(facts, previous)
        facts["under_load"] = after_load or bool(own_jobs(facts)) or has_a_slurm_job(facts)
        self.record_reading(INVENTORY, {**facts, **(more or {})})

    def _in_service(self) -> Facts:
        """For evidence other than an inventory."""
        return {"in_service": since_before({}, None)} if self.settings["in_service"] else {}

    def read_nics(self) -> NicFacts:
        self.record(OWED, {}, NICS)
        facts = self.call("nic_inventory", timeout_s=self.settings["tool_timeout_seconds"])
        facts.update(declared_for_nics(self.settings.options), **self._in_service())
        self.record_reading(NICS, facts)
        return cast(NicFacts, facts)

    def _record_what_came_before(self, facts: Inventory) -> None:
        try:
            hand_over.take_in(self, facts)
            take_in_watches(self, facts)
        except (Unreachable, ModuleFailed) as problem:
            facts["unreadable"]["jobs"] = f"the node's earlier results could not be fetched: {problem}"
        else:
            self.copies.record_decisions(facts)

    @contextlib.contextmanager
    def _copied_if_the_disk_is_full(self, facts: Inventory) -> Iterator[None]:
        """For what must be recorded before the reading. The node gets the repairs first, since they are older."""
        try:
            yield
        except OSError:
            with contextlib.suppress(OSError):
                self.copies.record_decisions(facts)
            self.copies.leave_if_faulty(INVENTORY, dict(facts))
            raise

    def first_contact(self) -> dict[str, bool]:
        reading = bmc.read_bmc(self._bmc_variable, self.settings["bios_attributes"])
        joins = "fabric" in self.settings["stages"] and not self.settings["force"]
        # The ranks of a running fabric job keep the GPUs busy, with no job on this node to show for it.
        if joins and (job := running_job(self.history())):
            self.state["fabric_job"] = job
        try:
            facts, in_fabric_job = self._inventory(), "fabric_job" in self.state
            with self._copied_if_the_disk_is_full(facts):
                if facts["privileged"]:
                    self._record_what_came_before(facts)
                if reading:
                    self.record(OWED, {}, BMC)
            self._record_inventory(
                facts, in_fabric_job, {"in_fabric_job": in_fabric_job, **bmc.settings_in_effect(reading)}
            )
            remove_leftover_keys(self)
            if self.settings["in_service"] and facts["privileged"] and self.history().of_kind(NICS):
                self.read_nics()  # Otherwise only the fabric stage would, and a reboot voids that reading.
        except (Unreachable, ModuleFailed) as problem:
            self.lost_contact(problem)
            self.state["reached"] = False
            self.save()
            return {"reached": False}
        if reading:
            self.record(BMC, {**reading, "host_serial": facts["host"]["dmi"]["product_serial"], **self._in_service()})
        record_attestations(self)
        self._note_jobs(facts)
        self.state["missing_programs"] = [name for name, path in facts.get("programs", {}).items() if not path]
        self.state["reached"] = facts["privileged"]
        self.save()
        return {"reached": True, "changed": facts["driver_loaded_now"]}

    def _note_jobs(self, facts: Inventory) -> None:
        offered = {job["id"] for job in own_jobs(facts)}
        awaited = set(self.history().unfinished_jobs) if facts.get("job_ids") else set()
        self.state["collected_elsewhere"] = sorted(awaited - offered)
        self.state["watching"] = sorted(awaited | offered)
        self.state["seen_running"] = [job["id"] for job in own_jobs(facts) if job["running"]]
