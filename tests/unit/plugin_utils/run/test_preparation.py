"""The role's sequence in this process, with plain copies in the place of Ansible's copy and fetch."""

import itertools
import json
import os
import shutil
from pathlib import Path
from unittest import mock

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import (
    OWN_FOLDERS,
    OWN_PREFIX,
    Machine,
    Unreadable,
)
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.tools import builds, packages
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.rccl.open_mpi import mpirun_beside
from ansible_collections.instinct.acceptance.plugins.modules import tool_install
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.profile import shipped_check_ids, shipped_names
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.recipes import (
    installable_programs,
    recipes,
    tool_sources,
)
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.settings import SettingsReader
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.tool_plan import required_programs
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.checks import STAGES
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.values import BadInput
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.preparation import Preparation

from extensions.simulator.catalogue import plant
from extensions.simulator.fleet import write_fleet
from extensions.simulator.subjects import image
from tests.node_files import snapshot
from tests.support import Site

FABRIC = {"profile": "mi355x-2026-07"}
RECORD = f"{OWN_PREFIX}/installed.json"


class Fleet:
    def __init__(self, folder, count=1, fault="no_tools", **spec):
        faults = {f"node{number:02d}": fault for number in range(1, count + 1)}
        self.folder, self.nodes = folder, write_fleet(folder / "fleet", count, faults, **spec)
        self.node, self.runs, self.warnings = self.nodes["node01"], itertools.count(), []
        self.sources = {tool: str(folder / f"fleet/sources/{tool}.tar.gz") for tool in image.SOURCES}

    def change_source(self, tool, files):
        image.write_source(self.sources[tool], {**image.source_files(tool, self.node.spec["python"]), **files})

    def on(self, host, step, **more):
        params = {"sysroot": self.nodes[host].root, "tool_folders": [], "packages": [], "step": step, **more}
        return json.loads(json.dumps(tool_install.act(params)))

    def _status(self, host):
        return self.on(host, "status", question=self.hosts[host].begin(False)["question"])["status"]

    def plan(self, limit=None, **variables):
        shared, self.hosts = self.folder / f"shared-{next(self.runs)}", {}
        for host in limit or self.nodes:
            place = {"dir": str(self.folder / "results"), "sysroot": self.nodes[host].root}
            given = {**place, "tool_sources": self.sources, **variables}
            self.hosts[host] = Preparation(host, {f"acceptance_{key}": it for key, it in given.items()}, shared)
        self.statuses = {host: self._status(host) for host in self.hosts}
        for host, preparation in self.hosts.items():
            preparation.announce(self.statuses[host])
        return {host: preparation.plan(self.statuses[host]) for host, preparation in self.hosts.items()}

    def prepare(self, limit=None, **variables):
        """Returns each host's message, which is empty if it is ready."""
        plans = self.plan(limit, **variables)
        refused, problems = {host: [] for host in plans}, {host: [] for host in plans}
        for host, plan in plans.items():
            self.on(host, "begin")
            for download in plan["downloads"]:
                shutil.copy(download["source"]["file"], download["dest"])
            if plan["packages"]:
                manager = self.statuses[host]["manager"]
                vetted = self.on(host, "vet", manager=manager, packages=plan["packages"])
                refused[host] = vetted["problem"]
                self.on(host, "add_packages", manager=manager, packages=vetted["safe"])
                self.on(host, "note_packages", packages=vetted["safe"], tool_packages=plan["tool_packages"])
        for number in (0, 1):
            items = [(host, item) for host, plan in plans.items() for item in plan["rounds"][number]]
            for host, item in [it for it in items if it[1]["builds"]]:
                if problem := self.on(host, "build", order=item["order"])["problem"]:
                    problems[host] += problem
                    items.remove((host, item))
                else:
                    Path(item["arriving"]).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(item["on_node"], item["arriving"])
                    self.hosts[host].keep([item["order"]["id"]])
            for host, item in items:
                if item["copies"] and os.path.exists(item["kept"]):
                    shutil.copy(item["kept"], item["on_node"])
                problems[host] += self.on(host, "install", order=item["order"])["problem"]
        ends = {}
        for host, preparation in self.hosts.items():
            self.on(host, "tidy")
            end = preparation.conclude(self._status(host), refused[host], problems[host], self.warnings.append)
            ends[host] = "\n".join(end.get("msg", []))
        return ends


def tools_of(plan):
    return sorted(item["order"]["name"] for items in plan["rounds"] for item in items)


def built_by(plan):
    return sorted(item["order"]["name"] for items in plan["rounds"] for item in items if item["builds"])


@pytest.mark.parametrize(
    ("variables", "tools", "wanted", "unwanted"),
    [
        ({}, ["agfhc", "rccl-tests"], {"rocm-validation-suite", "dmidecode"}, {"lldpd", "fio", "ibverbs-providers"}),
        ({"profile": "mi355x-rvs"}, ["rccl-tests"], {"rocm-validation-suite"}, {"cmake"}),
        (FABRIC, ["agfhc", "openmpi", "perftest", "rccl-tests"], {"lldpd", "libibumad-dev"}, {"fio"}),
        ({"stages": "host"}, ["agfhc", "rccl-tests"], {"fio", "stress-ng", "stressapptest"}, {"lldpd"}),
        ({"profile": "mi300x"}, ["babelstream", "rccl-tests", "transferbench"], {"rocblas-clients"}, {"lldpd"}),
    ],
)
def test_the_profile_and_the_stages_decide_what_is_installed(tmp_path, variables, tools, wanted, unwanted):
    plan = Fleet(tmp_path).plan(**variables)["node01"]
    assert tools_of(plan) == tools and wanted <= set(plan["packages"]) and not unwanted & set(plan["packages"])


def test_every_program_of_a_shipped_profile_has_a_recipe_and_a_folder_that_accept_searches():
    for profile in shipped_names():
        settings = SettingsReader().read({"acceptance_profile": profile, "acceptance_stages": list(STAGES)})
        assert set(required_programs(settings)) - installable_programs() <= {"hipcc"}, profile
    tools, known = recipes()["tools"], recipes()["packages"]
    assert {f"{OWN_PREFIX}/{name}/bin" for name in tools.keys() - {"openmpi", "agfhc"}} == set(OWN_FOLDERS)
    assert {it for tool in tools.values() for it in tool.get("builds_with", []) + tool.get("runs_with", [])} <= set(
        known
    )
    assert {check for package in known.values() for check in package.get("checks", [])} <= set(shipped_check_ids())
    assert all(tool_sources({name: tool["source"]}) for name, tool in tools.items() if name != "agfhc")


def test_what_serves_is_left_alone_but_a_perftest_without_rocm_does_not_serve(tmp_path):
    fleet = Fleet(tmp_path, fault=[])
    assert fleet.plan(**FABRIC)["node01"]["lines"] == []
    fleet.node.set_knobs("fabric", perftest_offers=[])
    assert tools_of(fleet.plan(**FABRIC)["node01"]) == ["perftest"]


def test_what_runs_across_nodes_is_installed_on_all_if_one_lacks_it(tmp_path):
    fleet = Fleet(tmp_path, 2, fault=[])
    fleet.nodes["node02"].remove("opt/rccl-tests")
    fleet.nodes["node02"].remove("opt/amd/agfhc")
    assert tools_of(fleet.plan(**FABRIC)["node01"]) == ["openmpi", "rccl-tests"]
    assert tools_of(fleet.plan()["node01"]) == []


@pytest.mark.parametrize(("os_name", "manager"), [("ubuntu", "apt-get"), ("rhel", "dnf"), ("sles", "zypper")])
def test_a_fresh_node_then_passes_and_a_second_run_has_nothing_to_do(tmp_path, os_name, manager):
    fleet = Fleet(tmp_path, os_name=os_name, model="mi300x")
    assert fleet.prepare(profile="mi300x") == {"node01": ""} and not fleet.warnings
    assert {call[0] for call in fleet.node.calls()} & {"apt-get", "dnf", "zypper"} == {manager}
    assert fleet.plan(profile="mi300x")["node01"]["lines"] == []
    outcome = Site(tmp_path, fleet.nodes).accept(profile="mi300x", stages="prerequisites")
    assert [entry["status"] for entry in outcome.entries("node01", "tools.installed")] == ["pass"]


def test_each_kind_of_node_builds_once_and_a_later_node_gets_the_kept_build(tmp_path):
    fleet = Fleet(tmp_path, 5)
    fleet.nodes["node03"].write("opt/rocm/.info/version", "7.1.0")
    plant(fleet.nodes["node04"], "newer_point_release")
    first = ["node01", "node02", "node03", "node04"]
    assert [built_by(plan) for plan in fleet.plan(first).values()] == [["rccl-tests"], [], *[["rccl-tests"]] * 2]
    assert not any(fleet.prepare(first[:2]).values())
    assert not fleet.nodes["node02"].exists("usr/bin/g++")
    assert "copy rccl-tests, as built in an earlier run" in fleet.plan(["node05"])["node05"]["lines"]
    assert built_by(fleet.plan(["node05"], profile="mi300x")["node05"])[1] == "rccl-tests"  # Another GPU target.
    assert fleet.prepare(["node05"]) == {"node05": ""}
    assert fleet.nodes["node05"].read_json(RECORD)["tools"]["rccl-tests"]["built_on"] == "node01"


def test_mpi_comes_with_the_fabric_and_stays(tmp_path):
    fleet = Fleet(tmp_path)
    fleet.change_source("rccl-tests", {"stand-in-build": 'echo "$@"; mkdir build; cp programs/* build'})
    fleet.prepare()
    assert "MPI=1" not in fleet.node.read(f"{OWN_PREFIX}/logs/rccl-tests.log")
    assert fleet.prepare(**FABRIC) == {"node01": ""}
    log, home = fleet.node.read(f"{OWN_PREFIX}/logs/rccl-tests.log"), f"{fleet.node}{OWN_PREFIX}/openmpi"
    assert f"GPU_TARGETS=gfx950 MPI=1 MPI_HOME={home} " in log and f"-rpath,{home}/lib:" in log
    assert fleet.plan()["node01"]["lines"] == [] and len(fleet.node.listdir(builds.BUILDS)) == 3
    linked = f"\tlibmpi.so.40 => {home}/lib/libmpi.so.40 (0x1)"
    assert mpirun_beside(Machine(fleet.node.root), linked) == f"{OWN_PREFIX}/openmpi/bin/mpirun"


@pytest.mark.parametrize(
    ("tool", "files", "said"),
    [
        ("rccl-tests", {"stand-in-build": "seq 1000; echo token=s3cret; exit 2"}, "999\n1000\ntoken=[masked]"),
        ("rccl-tests", {"programs/all_reduce_perf": "#!/bin/sh\nexit 139"}, "self-test failed"),
        ("rccl-tests", {"stand-in-build": "mkdir build; cp programs/all_* build"}, "alltoall_perf was not built"),
        ("agfhc", {"install": '#!/bin/sh\nrm "$STAGE/agfhc"; echo disk full; exit 1'}, "disk full"),
    ],
)
def test_a_failed_build_says_why_and_leaves_the_old_tool(tmp_path, tool, files, said):
    fleet = Fleet(tmp_path, 2)
    fleet.prepare()
    watched = (builds.BUILDS[1:], "opt/amd")
    before = [(snapshot(node, watched), node.read(RECORD)) for node in fleet.nodes.values()]
    fleet.change_source(tool, files)
    ends = fleet.prepare()
    assert said in ends["node01"] and "\n900\n" not in ends["node01"]
    assert ("no build came from node01" if tool != "agfhc" else said) in ends["node02"]
    assert [(snapshot(node, watched), node.read(RECORD)) for node in fleet.nodes.values()] == before


def test_a_build_that_fails_its_self_test_on_one_node_is_not_put_in_use_there(tmp_path):
    fleet = Fleet(tmp_path, 2)
    fleet.nodes["node02"].write("usr/bin/ldd", "#!/bin/sh\necho 'librccl.so.1 => not found'", 0o755)
    ends = fleet.prepare()
    assert ends["node01"] == "" and "librccl.so.1 => not found" in ends["node02"]
    assert not os.path.lexists(fleet.nodes["node02"] / f"{OWN_PREFIX}/rccl-tests")


def test_a_build_that_hangs_ends_at_its_deadline(tmp_path, monkeypatch):
    fleet = Fleet(tmp_path, fault=[])
    fleet.node.remove("opt/rccl-tests")
    fleet.change_source("rccl-tests", {"stand-in-build": "sleep 600"})
    monkeypatch.setattr(builds, "BUILD_S", 0.1)
    assert "did not end within" in fleet.prepare()["node01"]


def test_a_tool_of_ours_is_renewed_after_damage_or_a_new_rocm_and_can_be_removed(tmp_path):
    fleet = Fleet(tmp_path)
    fleet.prepare()
    fleet.node.remove(f"{OWN_PREFIX}/rccl-tests/bin/gather_perf")
    assert tools_of(fleet.plan()["node01"]) == ["rccl-tests"]
    assert fleet.prepare() == {"node01": ""}
    fleet.node.write("opt/rocm/.info/version", "7.2.3")
    assert built_by(fleet.plan()["node01"]) == ["rccl-tests"]
    assert fleet.node.read_json(RECORD)["tool_packages"] == ["rocm-validation-suite"]
    fleet.on("node01", "remove")
    assert not fleet.node.exists(OWN_PREFIX) and not fleet.node.listdir("opt/amd")


def test_an_agfhc_that_the_site_installed_is_not_removed(tmp_path):
    fleet = Fleet(tmp_path, fault="rvs_missing")
    assert fleet.prepare() == {"node01": ""}
    fleet.on("node01", "remove")
    assert fleet.node.exists("opt/amd/agfhc/agfhc")


def test_the_record_and_the_report_say_what_each_tool_was_made_from(tmp_path):
    fleet = Fleet(tmp_path)
    fleet.prepare()
    site, digest = Site(tmp_path, fleet.nodes), fleet.node.read_json(RECORD)["tools"]["agfhc"]["source"]["sha256"]
    results = site.accept(stages="prerequisites").folder
    assert digest in next(results.glob("runs/*/nodes/node01/*-inventory.json")).read_text()
    assert digest in (results / "report.html").read_text()
    for damage in ("{", "[]", '{"tools": {"x": {}}, "packages": [], "tool_packages": []}'):
        fleet.node.write(RECORD, damage)
        assert site.accept(stages="prerequisites").status("node01", "tools.installed") == "pass"


@pytest.mark.parametrize("os_name", ["ubuntu", "rhel", "sles"])
def test_no_package_brings_its_verbs_library_over_the_vendors(tmp_path, os_name):
    fleet = Fleet(tmp_path, os_name=os_name)
    for path in ("usr/lib64/libibverbs.so.1", image.VERBS):
        fleet.node.write(path, "the vendor's")
    fleet.change_source("perftest", {"configure": '#!/bin/sh\nls "$ROCM_PATH/../../usr/include/infiniband/verbs.h"'})
    said = fleet.prepare(**FABRIC)["node01"]
    assert "over the node's verbs library" in said and "ib_write_bw is still not installed" in said
    assert fleet.node.read(image.VERBS) == "the vendor's" and fleet.node.exists("usr/sbin/dmidecode")


def test_no_package_brings_another_rocm(tmp_path, monkeypatch):
    monkeypatch.setitem(image.DEPENDS, "rocm-validation-suite", "rocm-core")
    safe, (refusal,) = packages.vet(Machine(Fleet(tmp_path).node.root), "apt", ["rocm-validation-suite", "fio"])
    assert safe == ["fio"] and "another ROCm" in refusal


def test_a_package_that_cannot_be_had_fails_the_node_only_if_a_test_needs_it(tmp_path):
    fleet = Fleet(tmp_path)
    fleet.node.set_knobs("packages", unavailable=["ipmitool", "fio"])
    assert fleet.prepare() == {"node01": ""} and "Unable to locate package ipmitool" in fleet.warnings[0]
    assert "fio is still not installed" in fleet.prepare(stages="host")["node01"]


def test_nothing_changes_under_a_test_even_one_that_began_after_the_plan(tmp_path):
    fleet = Fleet(tmp_path)
    order = fleet.plan()["node01"]["rounds"][0][0]["order"]
    fleet.node.write("proc/77/environ", b"INSTINCT_ACCEPTANCE_JOB=00001-a\0")
    with pytest.raises(BadInput, match="acceptance job 00001-a is running"):
        fleet.plan()
    for step in ("install", "remove"):
        with pytest.raises(Unreadable, match="nothing was changed"):
            fleet.on("node01", step, order=order)
    assert not fleet.node.exists(OWN_PREFIX)


@pytest.mark.parametrize(
    ("sources", "said"),
    [
        ({"agfhc": None}, "agfhc: file: expected text"),
        ({"agfch": "x"}, "Did you mean 'agfhc'"),
        ({"agfhc": "/no/such/file"}, "/no/such/file is not a file"),
        ({"AGFHC": {"file": __file__, "sha256": "A" * 64}}, "has the SHA-256 .*, not a{64}"),
        ({"perftest": "http://127.0.0.1/p.tgz"}, "needs its digest"),
        ({"perftest": {"url": "http://127.0.0.1/p.tgz"}}, "`url` with `sha256`"),
        ({"perftest": {"url": "http://me:pa55@127.0.0.1/p.tgz", "sha256": "a" * 64}}, "no login and no query"),
        ({"perftest": {"git": "file:///p", "commit": "master"}}, "a whole commit id"),
        ({"rvs": __file__}, r"\.deb or \.rpm"),
        ({}, "a simulated node takes only a stand-in for rccl-tests"),
        ({"rccl-tests": __file__}, "agfhc is not public"),
    ],
)
def test_a_bad_source_is_named_before_anything_starts(tmp_path, sources, said):
    with pytest.raises(BadInput, match=said) as refusal:
        Fleet(tmp_path).plan(tool_sources=sources)
    assert "pa55" not in str(refusal.value)


def test_a_file_with_the_pinned_archives_name_must_have_its_digest(tmp_path):
    (file := tmp_path / os.path.basename(recipes()["tools"]["openmpi"]["source"]["url"])).write_text("cut short")
    with pytest.raises(BadInput, match="not 5692cc80"):
        Fleet(tmp_path).plan(tool_sources={"openmpi": str(file)})


def test_a_source_that_changed_on_its_way_is_not_built(tmp_path):
    fleet = Fleet(tmp_path)
    plan = fleet.plan()["node01"]
    fleet.on("node01", "begin")
    shutil.copy(fleet.sources["perftest"], plan["downloads"][0]["dest"])
    assert "arrived with the SHA-256" in fleet.on("node01", "build", order=plan["rounds"][0][0]["order"])["problem"][0]


def test_a_node_without_rocm_is_told_so(tmp_path):
    fleet = Fleet(tmp_path)
    fleet.node.remove("opt/rocm")
    with pytest.raises(BadInput, match="ROCm is not installed"):
        fleet.plan()


def test_a_sysroot_runs_no_package_manager_or_installer_but_a_stand_in(tmp_path):
    fleet = Fleet(tmp_path, fault="agfhc_missing")
    image.write_source(fleet.sources["agfhc"], {"install": f"#!/bin/sh\ntouch {tmp_path}/ran"})
    assert "only the simulator's stand-in sources" in fleet.prepare()["node01"]
    fleet.node.write("usr/bin/apt-get", f"#!/bin/sh\ntouch {tmp_path}/ran", 0o755)
    with pytest.raises(Unreadable, match="not the simulator's stand-in"):
        packages.change(Machine(fleet.node.root), "apt", ["fio"], remove=False)
    assert not (tmp_path / "ran").exists()
    for not_simulated in (mock.Mock(sysroot="/", replay={}), mock.Mock(sysroot="/capture", replay={"format": 1})):
        with pytest.raises(Unreadable, match="not a simulated node"):
            builds.Workshop(not_simulated)


def test_a_link_in_the_sysroot_does_not_lead_the_tools_out_of_it(tmp_path):
    fleet = Fleet(tmp_path, fault="agfhc_missing")
    (outside := tmp_path / "outside").mkdir()
    os.symlink(outside, fleet.node / OWN_PREFIX)
    assert fleet.prepare() == {"node01": ""}
    assert not os.listdir(outside) and fleet.node.exists(f"{outside}/installed.json")
