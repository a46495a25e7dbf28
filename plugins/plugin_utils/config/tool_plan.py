"""What `prepare` does on one node. It follows from the profile that judges the node, so the two cannot drift apart."""

from __future__ import annotations

import hashlib
import json
import posixpath
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TypedDict

from ...module_utils.base.facts import BuiltTool, ToolSource
from ...module_utils.remediation.tools.orders import Order, Question, ToolStatus
from ...module_utils.tools.rccl.open_mpi import OWN_MPI
from ..model.values import BadInput
from .needed_programs import needed_programs, rules_in_force
from .recipes import Package, Recipe, recipes
from .settings import NodeSettings

MPI, LAUNCHERS = "openmpi", ("mpirun", "srun")


class Download(TypedDict):
    source: ToolSource
    dest: str


@dataclass
class Plan:
    orders: list[Order] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)
    """Names, and the paths of package files on the node."""
    tool_packages: list[str] = field(default_factory=list)
    """Those that are removed with the tools."""
    services: list[str] = field(default_factory=list)
    downloads: list[Download] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    """The same for the operator. Empty when there is nothing to do."""


def required_programs(settings: NodeSettings) -> dict[str, list[str]]:
    """Those whose absence tools.installed reports."""
    listed = (rule["programs"] for rule in rules_in_force(settings) if rule.id == "tools.installed")
    return {**{name: [name] for names in listed for name in names}, **needed_programs(settings)}


def helpful_programs(settings: NodeSettings) -> list[str]:
    """Those without which a check at rest cannot see everything."""
    in_force = {rule.id for rule in rules_in_force(settings)}
    return [name for name, package in recipes()["packages"].items() if in_force & set(package.get("checks", []))]


def _site_mpi(settings: NodeSettings) -> str:
    return str(settings["fabric_mpi_folder"] or "").rstrip("/").removesuffix("/bin")


def _wanted_mpi(settings: NodeSettings) -> str:
    launched = any(posixpath.basename(name) in LAUNCHERS for name in required_programs(settings))
    return (_site_mpi(settings) or OWN_MPI) if launched else ""


def question(settings: NodeSettings) -> Question:
    tools, packages = recipes()["tools"].values(), recipes()["packages"]
    files = {name: found for name, it in packages.items() if (found := it.get("header") or it.get("library"))}
    required = required_programs(settings)
    # One program answers for its whole build.
    tried = ((next((it for it in tool["programs"] if it in required), ""), tool.get("serves_if")) for tool in tools)
    return {
        "programs": {**{name: [name] for name in packages if name not in files}, **required},
        "files": files,
        "serves_if": {name: script for name, script in tried if name and script},
        "mpi_home": _wanted_mpi(settings),
    }


def tools_for(settings: NodeSettings, status: ToolStatus, on_other_nodes: Collection[str] = ()) -> set[str]:
    """Those that are lacking, our own, which may be out of date, and those that must lie where others have them."""
    required, chosen = required_programs(settings), set()
    for name, recipe in recipes()["tools"].items():
        programs = [program for program in recipe["programs"] if program in required]
        lacking = any(not status["found"][it] or it in status["unfit"] for it in programs)
        shared = name in on_other_nodes and recipe.get("across_nodes") and _wanted_mpi(settings)
        if programs and (lacking or shared or name in status["installed"]["tools"]):
            chosen.add(name)
    return chosen


def described(source: ToolSource) -> str:
    if "git" in source:
        return f"{source['git']} at {source['commit']}"
    return f"{source.get('file') or source['url']} (SHA-256 {source['sha256']})"


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


@dataclass
class Planner:
    settings: NodeSettings
    sources: Mapping[str, ToolSource]
    """The site's own, each file with its digest."""
    status: ToolStatus
    host: str
    on_other_nodes: Collection[str]
    builder_of: Callable[[str], str]
    """By a build's id, the host that is to make it. Empty if the controller already has it."""

    def plan(self) -> Plan:
        """Raises BadInput where it is plain beforehand that the node could not be made ready."""
        plan, required = Plan(), required_programs(self.settings)
        needs = [name for name in (*required, *helpful_programs(self.settings)) if name in recipes()["packages"]]
        for name in self._tools():
            recipe = recipes()["tools"][name]
            if order := self._order(name, recipe):
                plan.orders.append(order)
                needs += self._add_steps(plan, order, recipe)
        self._add_packages(plan, [name for name in dict.fromkeys(needs) if not self.status["found"].get(name)])
        if plan.lines and self.status["busy"]:
            raise BadInput(f"nothing was installed, because {'; '.join(self.status['busy'])}")
        return plan

    @property
    def _mpi_home(self) -> str:
        """A run with fewer stages does not take MPI away again."""
        had = (it["mpi_home"] for it in self.status["installed"]["tools"].values() if it["mpi_home"])
        return _wanted_mpi(self.settings) or next(had, "")

    def _tools(self) -> list[str]:
        tools, chosen = recipes()["tools"], tools_for(self.settings, self.status, self.on_other_nodes)
        if self._mpi_home == OWN_MPI and any(tools[name].get("uses_mpi") for name in chosen):
            chosen.add(MPI)
        return [name for name in tools if name in chosen]

    def _order(self, name: str, recipe: Recipe) -> Order | None:
        works = name in self.status["installed"]["tools"] and name not in self.status["broken"]
        source = self.sources.get(name) or recipe.get("source")
        if not source and works:
            return None
        if not source:
            raise BadInput(
                f"{name} is not public. Ask AMD for its tarball for this GPU and OS, and name the file: "
                f"acceptance_tool_sources: {{{name}: PATH}}. Without it, see the profile mi355x-rvs"
            )
        if not (target := self.settings.profile.data["gpu"].get("target")):
            raise BadInput(f"the profile {self.settings.profile.name} must name gpu.target, such as gfx950")
        kind = {**self.status["kind"], "gpu_target": target}
        mpi_home = self._mpi_home if recipe.get("uses_mpi") else ""
        fingerprint = _digest(source.get("sha256") or source["commit"], recipe["build"], kind, mpi_home)
        if works and self.status["installed"]["tools"][name]["fingerprint"] == fingerprint:
            return None
        if self.settings["sysroot"] and name not in self.sources:
            raise BadInput(f"a simulated node takes only a stand-in for {name}; name one in acceptance_tool_sources")
        # Not in the fingerprint, since this very run may bring the node its first verbs library.
        build_id = f"{name}-{_digest(fingerprint, self.status['verbs'] if recipe.get('uses_verbs') else [])}"
        record = BuiltTool(
            source=source,
            version="" if name in self.sources else recipe["version"],
            kind=kind,
            fingerprint=fingerprint,
            mpi_home=mpi_home,
            programs=recipe["programs"],
            commands=recipe["build"],
            self_test=recipe.get("self_test", ""),
            installs_to=recipe.get("installs_to", ""),
            built_on=self.host if "installs_to" in recipe else self.builder_of(build_id),
        )
        return {"name": name, "id": build_id, "record": record}

    def _add_steps(self, plan: Plan, order: Order, recipe: Recipe) -> list[str]:
        """Returns the packages that they need."""
        name, source, builder = order["name"], order["record"]["source"], order["record"]["built_on"]
        if builder != self.host:
            plan.lines.append(f"copy {name}, as built " + (f"on {builder}" if builder else "in an earlier run"))
            return recipe.get("runs_with", [])
        plan.lines.append(f"{'install' if 'installs_to' in recipe else 'build'} {name} from {described(source)}")
        plan.downloads.append({"source": source, "dest": f"{self.status['work']}/{order['id']}.source"})
        return [*recipe.get("runs_with", []), *recipe.get("builds_with", []), *["git"] * ("git" in source)]

    def _add_packages(self, plan: Plan, lacking: list[str]) -> None:
        for proof in lacking:
            package = recipes()["packages"][proof]
            name = wanted = package_name(proof, package, self.status["manager"])
            if source := self.sources.get(proof):
                wanted = f"{self.status['work']}/{name}{(source.get('file') or source['url'])[-4:]}"
                plan.downloads.append({"source": source, "dest": wanted})
            plan.packages += [wanted] * (wanted not in plan.packages)
            plan.tool_packages += [name] * package.get("is_tool", False)
            plan.services += [package["service"]] if "service" in package else []
        if plan.packages:
            plan.lines.insert(0, f"install the packages {', '.join(map(posixpath.basename, plan.packages))}")


def package_name(proof: str, package: Package, manager: str) -> str:
    return str(package.get(manager) or package.get("name", proof))


def shortfalls(settings: NodeSettings, status: ToolStatus) -> tuple[list[str], list[str]]:
    """Once all is done: what keeps the node from being ready, and what is only worth knowing."""
    ours = {program for recipe in recipes()["tools"].values() for program in recipe["programs"]}
    problems, notes = [], []
    for name in required_programs(settings):
        if name in status["unfit"]:
            problems.append(f"{status['found'][name]} comes first, and was built without ROCm or MPI")
        elif not status["found"][name] and name in {*ours, *recipes()["packages"]}:
            problems.append(f"{name} is still not installed")
        elif not status["found"][name]:
            notes.append(f"{name} is needed too, and is not something that prepare installs")
    lacking = (name for name in helpful_programs(settings) if not status["found"][name])
    return problems, notes + [f"without {name}, some checks will not be verified" for name in lacking]
