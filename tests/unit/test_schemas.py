"""The JSON Schemas hold for what the collection writes and reads, and refuse what it does not."""

import functools
import json
import tarfile

import pytest
import yaml
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config import profile
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.checks import Status
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.values import BadInput
from ansible_collections.instinct.acceptance.plugins.plugin_utils.reports.document import NodeEntry, VerdictDocument
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict.results import CheckEntry, Verdict
from jsonschema import Draft202012Validator

from extensions.simulator.fleet import write_fleet
from tests.support import ROOT, Site

GONE = object()
SINCE_FORMAT_1 = {"withdrawn_comparisons", "replay", "excluded", "findings", "parts", "repairs", "gpu_slots", "story"}
SITE_PROFILE = """
extends: mi355x
stages: prerequisites, health
notes: Agreed with the vendor.
checks:
  rocm.version: {minimum: "7.2.0"}
  agfhc.gfx_lvl4: {listed_s: 3489}
  os.*: {source: our handbook}
  site.kernel: {query: host.kernel, matches: generic, remedy: Install it.}
"""


@functools.cache
def validator(name):
    schema = json.loads((ROOT / f"schemas/{name}.schema.json").read_bytes())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def errors(name, document):
    return [f"{error.json_path}: {error.message[:200]}" for error in validator(name).iter_errors(document)]


def documents(folder):
    """Each stored document, with the name of its schema."""
    evidence = [path for path in folder.glob("**/runs/*/nodes/*/*.json") if "~" not in path.name]
    paths = {"verdict": folder.rglob("verdict.json"), "run": folder.rglob("run.json"), "evidence": evidence}
    return [(name, json.loads(path.read_bytes())) for name, found in paths.items() for path in sorted(found)]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("schemas")
    site = Site(folder, write_fleet(folder / "fleet", 4, {"node02": ["dimm_missing"], "node03": ["gpu_missing"]}))
    site.unreachable.add("node04")
    site.host_variables["node02"]["waivers"] = [
        {"check": "memory.total", "reason": "On order", "owner": "dc-ops", "expires": "2999-12-31"}
    ]
    (short := folder / "short.yml").write_text("extends: mi355x\nstages: [prerequisites, health, performance]\n")
    off = {f"fabric.{name}": {"enabled": False} for name in ("rdma_loopback", "rdma_host", "rdma_gpu", "rccl_groups")}
    outcome = site.accept(
        profile=str(short), stages="prerequisites,health,performance,fabric", trial=False, overrides=off
    )
    assert list(outcome.verdicts().values()) == ["accepted", "accepted", "rejected", "incomplete"], outcome.output
    assert outcome.status("node02", "memory.total") == "waived" and outcome.document["cluster"]["fabric"]["pairs"]
    return documents(site.results)


def test_everything_that_a_run_writes_is_valid(written):
    assert [error for name, document in written for error in errors(name, document)] == []
    assert {document.get("kind") for _name, document in written} > {"inventory", "step", "plan", "contact"}


@pytest.mark.parametrize("fixture", ["results", "mi300x", "not-understood", "job", "fabric-job"])
def test_format_1_is_valid(tmp_path, fixture):
    with tarfile.open(ROOT / f"tests/fixtures/format1/{fixture}.tar.xz") as archive:
        archive.extractall(tmp_path, [it for it in archive if it.name.endswith(".json") and it.isfile()], filter="data")
    found = documents(tmp_path)
    assert {name for name, _document in found} == {"verdict", "run", "evidence"}
    assert [error for name, document in found for error in errors(name, document)] == []


@pytest.mark.parametrize(
    ("what", "path", "value"),
    [
        ("verdict", ["verdict"], "fine"),
        ("verdict", ["counts"], GONE),
        ("verdict", ["nodes", "node01", "checks", 0, "status"], "ok"),
        ("verdict", ["nodes", "node01", "checks", 0, "status"], "waived"),
        ("verdict", ["waivers", 0, "owner"], GONE),
        ("run", ["format"], 2),
        ("run", ["hosts", "node01", "options", "stages"], ["warm_up"]),
        ("inventory", ["data", "gpus"], []),
        ("step", ["data", "outcome"], GONE),
        ("plan", ["data", "state"], "done"),
        ("contact", ["data", "problem"], GONE),
    ],
)
def test_an_added_key_is_allowed_and_a_broken_one_is_refused(written, what, path, value):
    name, original = next((name, it) for name, it in written if it.get("kind", name) == what)
    document = json.loads(json.dumps(original))
    parent = functools.reduce(lambda part, key: part[key], path[:-1], document)
    parent["added_later"] = 1
    assert errors(name, document) == []
    if value is GONE:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    assert errors(name, document)


def test_the_verdict_s_schema_has_the_keys_and_words_of_its_types():
    schema = validator("verdict").schema
    parts = schema["$defs"]
    for shape, part in ((VerdictDocument, schema), (NodeEntry, parts["node"]), (CheckEntry, parts["check"])):
        assert set(part["properties"]) == set(shape.__annotations__)
        assert set(part["required"]) == shape.__required_keys__ - SINCE_FORMAT_1
    assert (set(parts["status"]["enum"]), set(parts["verdict"]["enum"])) == (set(Status), set(Verdict))


@pytest.mark.parametrize("path", sorted(profile.SHIPPED.rglob("*.yml")), ids=lambda path: path.stem)
def test_a_shipped_profile_is_valid(path):
    extended_by_a_site = {"extends": "mi355x"} if path.parent.name == "parts" else {}
    assert errors("profile", {**extended_by_a_site, **yaml.safe_load(path.read_bytes())}) == []


def test_a_site_s_profile_is_valid(tmp_path):
    (tmp_path / "site.yml").write_text(SITE_PROFILE)
    assert "site.kernel" in profile.load_profile("site.yml", folder=tmp_path).rules
    assert errors("profile", yaml.safe_load(SITE_PROFILE)) == []


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("extends: mi355x", ""),
        ("notes:", "note:"),
        ("notes:", "gpu: {cuont: 8}\nnotes:"),
        ("health", "helth"),
        ("rocm.version", "rocm.verison"),
        ("minimum", "minimun"),
        ("listed_s", "listed"),
        ("source: our handbook", "stage: warm_up"),
    ],
)
def test_the_schema_and_the_collection_both_refuse_a_broken_profile(tmp_path, right, wrong):
    (tmp_path / "site.yml").write_text(broken := SITE_PROFILE.replace(right, wrong))
    assert errors("profile", yaml.safe_load(broken))
    with pytest.raises(BadInput):
        profile.load_profile("site.yml", folder=tmp_path)
