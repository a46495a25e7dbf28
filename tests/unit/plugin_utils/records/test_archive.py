import json
import multiprocessing
import os
import shutil
import subprocess
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.settings import SettingsReader
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.values import BadInput
from ansible_collections.instinct.acceptance.plugins.plugin_utils.records.archive import Archive, history_of
from ansible_collections.instinct.acceptance.plugins.plugin_utils.records.files import (
    digest,
    format_sums,
    lines_between,
    parse_sums,
    safe_name,
)
from ansible_collections.instinct.acceptance.plugins.plugin_utils.records.sharing import sharing
from hypothesis import given
from hypothesis import strategies as st

from extensions.simulator.fleet import write_fleet
from tests.support import Site


@pytest.fixture(scope="module")
def accepted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("accepted")
    site = Site(folder, write_fleet(folder / "fleet", 2))
    assert site.accept().document["verdict"] == "accepted"
    return site


@pytest.fixture
def site(accepted, tmp_path):
    shutil.copytree(accepted.results, tmp_path / "results")
    return Site(tmp_path, accepted.nodes)


def found(site, pattern):
    return sorted(site.results.glob(f"runs/*/{pattern}"))[-1]


def reseal(site):
    path, seal = found(site, "nodes/node01/*inventory.json"), found(site, "SHA256SUMS")
    path.write_bytes(path.read_bytes() + b" ")
    sums = {**parse_sums(seal.read_bytes()), str(path.relative_to(seal.parent)): digest(path.read_bytes())}
    seal.write_bytes(format_sums(sums))


def assert_each_task_sees_what_the_report_does(site):
    archive = Archive(site.results)
    for host in site.nodes:
        own, of_fleet = (
            [(it.path, it.data, it.damage) for it in pieces]
            for pieces in (archive.history_of(host), history_of(archive.runs(), host))
        )
        assert own == of_fleet != []


def test_sha256sum_verifies_a_run_and_the_ledger(site):
    for listing in (found(site, "SHA256SUMS"), site.results / "SEALS"):
        assert (
            subprocess.run(["sha256sum", "--quiet", "-c", listing.name], cwd=listing.parent, check=False).returncode
            == 0
        )
    assert site.report().passed
    assert ElementTree.parse(found(site, "junit.xml")).getroot().get("failures") == "0"


@pytest.mark.parametrize("pattern", ["*hbm_lvl5.json", "*hbm_lvl5.txt", "*inventory.json", "*plan.json"])
@pytest.mark.parametrize(
    "harm", [lambda path: path.write_bytes(path.read_bytes() + b" "), os.unlink], ids=["altered", "removed"]
)
def test_harm_to_evidence_is_named_and_costs_that_node(site, pattern, harm):
    path = found(site, f"nodes/node01/{pattern}")
    harm(path)
    assert_each_task_sees_what_the_report_does(site)
    outcome = site.report()
    assert outcome.verdicts() == {"node01": "incomplete", "node02": "accepted"}
    assert path.name in outcome.entry("node01", "record.integrity")["observed"]


@pytest.mark.parametrize(
    "harm",
    [
        lambda site: found(site, "SHA256SUMS").unlink(),
        lambda site: found(site, "run.json").write_text("{}"),
        lambda site: found(site, "verdict.json").write_text("{}"),
        lambda site: shutil.rmtree(found(site, "nodes/node01")),
        lambda site: shutil.copy(
            found(site, "nodes/node01/*inventory.json"), found(site, "nodes/node01") / "9-inventory.json"
        ),
        reseal,
    ],
)
def test_harm_to_a_run_is_never_accepted(site, harm):
    harm(site)
    assert_each_task_sees_what_the_report_does(site)
    outcome = site.report()
    assert (outcome.document["verdict"], "record.integrity" in outcome.output) == ("incomplete", True)


def test_no_task_trusts_a_killed_run_whose_run_json_is_no_record(site):
    run = found(site, "run.json").parent
    for seal in (run / "SHA256SUMS", site.results / "SEALS"):
        seal.unlink()
    (run / "run.json").write_text('{"format": 1, "id')
    run.rename(site.results / "open" / run.name)
    assert_each_task_sees_what_the_report_does(site)
    archive = Archive(site.results)
    with archive.locked(exclusive=True):
        archive.seal(run.name)
    assert_each_task_sees_what_the_report_does(site)
    assert all(piece.damage for piece in Archive(site.results).history_of("node01"))


def test_a_removed_run_is_missed(site):
    site.accept(stages="health")
    shutil.rmtree(found(site, "run.json").parent)
    assert set(site.report().verdicts().values()) == {"incomplete"}


def test_judging_again_under_another_profile_changes_no_record(site):
    seals = (site.results / "SEALS").read_bytes()
    assert site.report(profile="mi350x").status("node01", "gpu.count") == "fail"
    assert site.report(overrides={"rccl.all_reduce": {"min_busbw_gbps": 500}}).document["verdict"] == "rejected"
    assert site.report().passed
    assert (site.results / "SEALS").read_bytes() == seals


def test_a_newer_format_is_refused_not_misread(tmp_path):
    (tmp_path / "open/0001").mkdir(parents=True)
    (tmp_path / "open/0001/run.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(BadInput, match="upgrade"):
        Archive(tmp_path).runs()[0].settings("a")


def write_run(folder, seal):
    archive = Archive(folder)
    run_id = archive.open_run({"a": SettingsReader().read({})}, {}, os.getpid())
    for number in range(10):
        archive.add(run_id, "a", "note", {"run": run_id, "number": number})
    if seal:
        with archive.locked(exclusive=True):
            archive.seal(run_id)


def test_controllers_that_write_at_once_or_die_lose_nothing(tmp_path):
    writers = [multiprocessing.get_context("fork").Process(target=write_run, args=(tmp_path, n % 2)) for n in range(6)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    archive = Archive(tmp_path)
    archive.seal_abandoned_runs()
    evidence = history_of(archive.runs(), "a")
    assert [run.sealed for run in archive.runs()] == [True] * 6
    assert len({(piece.data["run"], piece.data["number"]) for piece in evidence}) == 60
    assert len(parse_sums((tmp_path / "SEALS").read_bytes())) == 6


@given(st.text(st.characters(codec="utf-8"), min_size=1, max_size=15))
def test_any_host_name_is_one_harmless_file_name(name):
    safe = safe_name(name)
    assert unquote(safe) == name
    assert "/" not in safe
    assert safe[0] not in ".-"


@given(st.lists(st.text("ab/", min_size=1, max_size=4), unique=True), st.text("ab/", min_size=1, max_size=3))
def test_the_part_of_a_seal_has_every_file_that_was_asked_for(names, wanted):
    sums = {name: digest(name.encode()) for name in names}
    part = parse_sums(lines_between(format_sums(sums), f"  {wanted}".encode()))
    assert part == {name: value for name, value in sums.items() if name.startswith(wanted)}


JSON = st.recursive(
    st.none() | st.integers(2, 4) | st.sampled_from("xy"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
)


@given(JSON, JSON)
def test_sharing_memory_changes_no_evidence(value, earlier):
    before = json.dumps(earlier)
    assert sharing({"a": value}, {"a": earlier}) == {"a": value}
    assert json.dumps(earlier) == before


def test_what_a_copy_by_way_of_a_mac_leaves_is_no_damage(site):
    for path in [*site.results.glob("runs/*/nodes/*/*"), *site.results.glob("runs/*/nodes/*")]:
        path.with_name(f"._{path.name}").write_text("resource fork")
    assert "record.integrity" not in json.dumps(site.report().document)
