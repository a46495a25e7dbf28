"""Takes a run's nodes from Slurm before they are read, and hands back those that were accepted.

Each host's state gets `slurm`, which is recorded with its facts. While that has an `obstacle`, no load starts.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping

from ...module_utils.base.facts import SlurmState
from ..model.checks import wants_load, worst
from ..model.text import host_list, plain
from ..model.values import BadInput
from ..verdict.node_report import NodeReport
from ..verdict.results import ACCEPTED, REJECTED
from .errors import ModuleFailed, Unreachable
from .node import Call
from .session import HostState, Session

HANDOVER = "slurm"
"""Listed among a host's `checks_not_passed` when Slurm kept the run from doing what was asked."""
UNDER_TEST, AWAITS_TEST = "under test", "waiting to be tested again"


def _obstacle(node: SlurmState) -> str:
    if node["allocated"]:
        return "Slurm, which has a job on the node"
    if node["drained"]:
        return ""
    if node["in_service"]:
        return "Slurm, where the node is not drained"
    return f"Slurm, where the node is down but not drained ({node['reason']}), so it could return under test"


def _names(states: Mapping[str, HostState], nodes: Mapping[str, SlurmState]) -> dict[str, str]:
    """Each host's name in Slurm. A host that has none, or shares one, is left out."""
    names = {
        host: state["options"]["slurm_node"] or (host if host in nodes else host.partition(".")[0])
        for host, state in states.items()
    }
    uses = Counter(names.values())
    return {host: name for host, name in names.items() if name in nodes and uses[name] == 1}


def drain_reason(node: NodeReport, not_passed: list[str]) -> str:
    """The verdict with its worst checks. `not_passed` may name checks of the cluster, which hold back a good node."""
    if node.verdict == ACCEPTED:
        return f"held by {host_list(set(not_passed), 4)}"
    status = worst(result.status for result in node.results)
    return f"{node.verdict}: {host_list({result.id for result in node.results if result.status == status}, 4)}"


class Handover:
    def __init__(self, session: Session, call: Call, say: Callable[[str], None]) -> None:
        self.session, self._call, self._say = session, call, say
        self.states = {host: state for host, state in session.hosts().items() if state["options"]["slurm"]}
        self.changed = False

    def _nodes(self, **changes: object) -> dict[str, SlurmState]:
        options = next(iter(self.states.values()))["options"]
        reply = self._call("slurm_drain", {"tool_folders": options["tool_folders"], **changes}, True)
        self.changed = self.changed or bool(reply.get("diff", {}).get("after"))
        return dict(reply["nodes"])

    def _tell(self, lines: Mapping[str, str]) -> None:
        hosts = defaultdict(list)
        for host, text in lines.items():
            hosts[text].append(host)
        self._say("\n".join(plain(f"Slurm: {host_list(names)}: {text}") for text, names in hosts.items()))

    def _names_in(self, nodes: Mapping[str, SlurmState]) -> dict[str, str]:
        names = _names(self.states, nodes)
        if unnamed := [host for host in self.states if host not in names]:
            raise BadInput(
                f"Slurm has no node of its own for {host_list(unnamed)}. Set acceptance_slurm_node to its name "
                "there, or acceptance_slurm to false for a host that Slurm does not manage."
            )
        return names

    def take(self) -> dict[str, bool]:
        """Raises BadInput if Slurm cannot be asked: without its answer, no node is known to be free."""
        loaded = [host for host, state in self.states.items() if wants_load(state["options"]["stages"])]
        for options in (self.states[host]["options"] for host in loaded):
            if "fabric" in options["stages"] and options["fabric_launcher"] == "srun":
                raise BadInput("srun cannot start on nodes that acceptance_slurm has drained; use mpirun")
        try:
            nodes = self._nodes()
            names = self._names_in(nodes)
            # An earlier run's drain keeps its cause until this run has a verdict.
            if drain := {names[host]: UNDER_TEST for host in loaded if nodes[names[host]]["in_service"]}:
                nodes = self._nodes(drain=drain)
        except (Unreachable, ModuleFailed) as problem:
            if all(state["options"]["in_service"] for state in self.states.values()):
                return {"changed": False}  # They are read whatever Slurm says, and hand_back asks again.
            raise BadInput(f"Slurm could not be asked, so no node was tested: {problem}") from problem
        for host, state in self.states.items():
            node = nodes[names[host]]
            state["slurm"] = {**node, "name": names[host], "obstacle": _obstacle(node)}
            self.session.save_host(host, state)
        self._tell({host: _described(state["slurm"]) for host, state in self.states.items()})
        return {"changed": self.changed}

    def _fail(self, host: str) -> None:
        result = self.states[host]["result"]
        result["passed"] = False
        result["checks_not_passed"].append(HANDOVER)
        self.session.save_host(host, self.states[host])

    def _missed_forced_test(self, state: HostState) -> bool:
        forced = state["options"]["force"] and wants_load(state["options"]["stages"])
        return bool(forced and state["slurm"]["obstacle"] and not self.session.fleet["check_mode"])

    def _ask_again_in_service(self) -> None:
        """This run has not taken such nodes, so another may have done so meanwhile."""
        if serving := [host for host, state in self.states.items() if state["options"]["in_service"]]:
            nodes = self._nodes()
            names = self._names_in(nodes)
            for host in serving:
                self.states[host]["slurm"] = {**nodes[names[host]], "name": names[host]}

    def _follow_the_verdicts(self) -> dict[str, SlurmState]:
        drain, undrain = {}, []
        for host, state in self.states.items():
            result, name = state["result"], state["slurm"]["name"]
            if state["options"]["in_service"] and state["slurm"]["reason"].endswith((UNDER_TEST, AWAITS_TEST)):
                continue  # Another run has the node.
            if self._missed_forced_test(state):
                self._fail(host)  # Its earlier results hold, but the new test that was asked for did not happen.
                drain[name] = AWAITS_TEST
            elif result["verdict"] == ACCEPTED and result["passed"] and not state["held"]:
                undrain.append(name)
            elif result["verdict"] == REJECTED or state["slurm"]["ours"]:
                drain[name] = state["drain_reason"]
        return self._nodes(drain=drain, undrain=undrain)

    def hand_back(self) -> dict[str, bool]:
        try:
            self._ask_again_in_service()
            nodes = self._follow_the_verdicts()
        except (Unreachable, ModuleFailed) as problem:
            for host in self.states:
                self._fail(host)
            self._tell(dict.fromkeys(self.states, f"judged, but NOT drained or handed back; run again: {problem}"))
        else:
            self._tell({host: _described(nodes[state["slurm"]["name"]]) for host, state in self.states.items()})
        return {"changed": self.changed}


def _described(node: SlurmState) -> str:
    jobs = ", with a job running" if node["allocated"] else ""
    if node["in_service"]:
        return f"in service{jobs}"
    whose = "drained" if node["ours"] else f"left {'drained' if node['drained'] else 'down'} by someone else"
    return f"{whose} ({node['reason']}){jobs}"
