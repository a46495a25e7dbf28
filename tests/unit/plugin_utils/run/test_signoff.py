"""Freezing, signing and verifying, with the real ssh-keygen and tar."""

import io
import json
import re
import shutil
import subprocess
import tarfile
import textwrap
from types import SimpleNamespace

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.signoff import read_signoff_options
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.values import BadInput
from ansible_collections.instinct.acceptance.plugins.plugin_utils.records import frozen, signatures
from ansible_collections.instinct.acceptance.plugins.plugin_utils.reports.cover_sheet import what_is_signed
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run import closing, signoff
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict import fleet
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from extensions.simulator.catalogue import plant
from extensions.simulator.fleet import write_fleet
from tests.support import Site, run_playbook, waiver

pytestmark = pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
BUYER, VENDOR = "buyer@example.com", "vendor@example.com"
WAIVERS = [waiver("rocm.version", expires="2900-01-01")]
PARTIES = {"buyer": "Buyer <b>& Co", "vendor": "Vendor Ltd", "order_number": "0047"}


def options(**given):
    return read_signoff_options(
        {f"signoff_{name}": it if isinstance(it, (bool, int)) else str(it) for name, it in given.items()}, ()
    )


def sign(site, file, key, signer, variables=None, **more):
    said = []
    stored = site and (lambda: site.stored(said.append, **(variables or {})))
    return signoff.sign_off(options(file=file, key=key, signer=signer, **more), stored, said.append), "".join(said)


def verify(week, file, **more):
    return signoff.verify(options(file=file, **{"allowed_signers": week.allowed, **more}), print)


def members(file):
    with tarfile.open(file) as tar:
        return {it.name.removeprefix("signoff/"): tar.extractfile(it).read() for it in tar}


def packed(file, contents, *more):
    with tarfile.open(file, "w:gz", compresslevel=1) as tar:
        for name, data in contents.items():
            member = tarfile.TarInfo(f"signoff/{name}")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
        for member in more:
            tar.addfile(member, io.BytesIO())
    return file


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    """Two accepted nodes, one of them under a waiver, signed for by the buyer."""
    folder = tmp_path_factory.mktemp("signoff")
    keys = {name: folder / name.partition("@")[0] for name in (BUYER, VENDOR, "stranger")}
    for key in keys.values():
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    allowed = folder / "allowed_signers"
    allowed.write_text("".join(f"{name} {keys[name].with_suffix('.pub').read_text()}" for name in (BUYER, VENDOR)))
    site = Site(folder, write_fleet(folder / "fleet", 2))
    site.host_variables["node02"] = {"overrides": {"rocm.version": {"minimum": "99.0.0"}}, "waivers": WAIVERS}
    assert site.accept(trial=False).passed
    sign(site, folder / "signed.tar.gz", keys[BUYER], BUYER, **PARTIES)
    file = folder / "signed.tar.gz"
    return SimpleNamespace(site=site, keys=keys, allowed=allowed, file=file, contents=members(file))


@pytest.fixture
def copy(week, tmp_path):
    return shutil.copy(week.file, tmp_path / "copy.tar.gz")


def test_the_archive_holds_the_reports_the_criteria_and_all_evidence(week):
    evidence = {str(it.relative_to(week.site.results)) for it in week.site.results.glob("runs/**/*") if it.is_file()}
    *_runs, signed = sorted(week.site.results.glob("runs/*"))
    assert json.loads((signed / "verdict.json").read_bytes()) == json.loads(week.contents["verdict.json"])
    evidence = [it for it in evidence if signed.name not in it]
    assert {"report.html", "verdict.json", "parts.csv", "SEALS", *evidence} <= week.contents.keys()
    assert json.loads(week.contents["criteria.json"])["hosts"]["node02"]["options"]["waivers"][0]["owner"] == "dc-ops"
    assert PARTIES.items() <= json.loads(week.contents["verdict.json"])["signoff"].items()
    page = week.contents["report.html"].decode()
    assert page.count("Buyer: Buyer &lt;b&gt;&amp; Co") == page.count("Order number: 0047") == 2
    assert "SIMULATED" in week.contents["README.txt"].decode()
    assert not any(b"PRIVATE KEY" in data for data in week.contents.values())


def test_a_signed_verdict_without_histories_can_still_be_told(week):
    document = json.loads(week.contents["verdict.json"])
    for node in document["nodes"].values():
        del node["story"], node["gpu_slots"]
    assert "Signed for 2 accepted nodes: node01, node02" in what_is_signed(document)


def test_a_second_party_adds_a_signature_and_nothing_else(week, copy):
    with pytest.raises(BadInput, match=f"lacks the signature of {VENDOR}"):
        verify(week, copy, expected_signers=f"{BUYER},{VENDOR}")
    assert sign(None, copy, week.keys[VENDOR], VENDOR, allowed_signers=week.allowed)[0]["changed"]
    assert members(copy).items() > week.contents.items()
    result = verify(week, copy, expected_signers=f"{BUYER},{VENDOR}")
    assert (result["verdict"], result["signers"], result["simulated"]) == ("accepted", [BUYER, VENDOR], True)
    assert not sign(None, copy, week.keys[VENDOR], VENDOR)[0]["changed"]


@pytest.mark.parametrize(
    ("key", "signer", "more", "complaint"),
    [
        (BUYER, VENDOR, {}, "its own name and key"),
        (VENDOR, BUYER, {}, "its own name and key"),
        (VENDOR, VENDOR, {"order_number": "0048"}, "order number '0047', not '0048'"),
    ],
)
def test_a_signature_that_would_mislead_is_not_added(week, copy, key, signer, more, complaint):
    with pytest.raises(BadInput, match=complaint):
        sign(None, copy, week.keys[key], signer, **more)
    assert copy.read_bytes() == week.file.read_bytes()


def test_a_key_with_a_passphrase_is_refused_without_a_prompt(week, copy, tmp_path, monkeypatch):
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "hush-hush", "-f", tmp_path / "key"], check=True)
    with pytest.raises(BadInput, match="ssh-add"):
        sign(None, copy, tmp_path / "key", VENDOR)


def test_a_waiver_that_has_since_expired_does_not_undo_the_signoff(week, monkeypatch):
    for module in (fleet, closing):
        monkeypatch.setattr(module, "utc_today", lambda: "2950-01-01")
    assert verify(week, week.file)["accepted"] == ["node01", "node02"]


def test_every_changed_missing_or_added_file_is_named(week, tmp_path):
    evidence = next(name for name in week.contents if name.endswith("inventory.txt"))
    changed = {**week.contents, evidence: week.contents[evidence] + b" ", "runs/x": b"", "signatures/note.txt": b""}
    del changed["parts.csv"]
    file = packed(tmp_path / "changed.tar.gz", changed)
    for attempt in (lambda: verify(week, file), lambda: sign(None, file, week.keys[VENDOR], VENDOR)):
        with pytest.raises(BadInput) as refusal:
            attempt()
        for said in (f"{evidence} was altered", "parts.csv is missing", "runs/x was added", "note.txt was added"):
            assert said in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "change", "complaint"),
    [
        ("SHA256SUMS", lambda data: data + b"\n", "is no signature of this SHA256SUMS"),
        ("SHA256SUMS", None, "SHA256SUMS is missing"),
        (f"signatures/{BUYER}.sig", None, "holds 0 signatures"),
        (f"signatures/{BUYER}.sig", lambda data: data + b"more", f"{BUYER}.sig"),
    ],
)
def test_the_list_and_the_signatures_are_needed_whole(week, tmp_path, name, change, complaint):
    contents = {key: data for key, data in week.contents.items() if key != name}
    contents |= {name: change(week.contents[name])} if change else {}
    with pytest.raises(BadInput, match=complaint):
        verify(week, packed(tmp_path / "changed.tar.gz", contents))


def test_the_allowed_signers_may_be_saved_by_any_editor(week, tmp_path):
    (tmp_path / "allowed").write_text(week.allowed.read_text(), "utf-8-sig", newline="\r")
    assert verify(week, week.file, allowed_signers=tmp_path / "allowed")["signers"] == [BUYER]


def test_an_unknown_signer_is_named(week, copy):
    sign(None, copy, week.keys["stranger"], VENDOR)
    with pytest.raises(BadInput, match=f"unknown signer: .* does not allow {VENDOR} with the key SHA256:"):
        verify(week, copy)


@pytest.mark.parametrize(
    ("name", "waivers_of", "complaint"),
    [
        ("criteria.json", lambda it: it["hosts"]["node02"]["options"], "node02 was signed as accepted, and is judged"),
        ("verdict.json", lambda it: it, "verdict.json does not say: rocm.version is waived"),
    ],
)
def test_a_signed_verdict_that_the_evidence_does_not_give_fails(week, tmp_path, name, waivers_of, complaint):
    frozen.unpack(week.file, folder := tmp_path)
    stored = json.loads((folder / name).read_bytes())
    waivers_of(stored)["waivers"] = []
    (folder / name).write_text(json.dumps(stored))
    frozen.list_contents(folder)
    signatures.sign(folder, week.keys[BUYER], BUYER)
    frozen.pack(folder, file := week.file.with_name("untrue.tar.gz"))
    with pytest.raises(BadInput, match=complaint):
        verify(week, file)


@pytest.mark.parametrize(
    ("name", "kind", "complaint"),
    [
        ("signoff/../outside", tarfile.REGTYPE, "outside the folder"),
        ("{}/outside", tarfile.REGTYPE, "outside the folder"),
        ("signoff/link", tarfile.SYMTYPE, "not a plain file"),
        ("signoff/link", tarfile.LNKTYPE, "not a plain file"),
        ("signoff/./a", tarfile.REGTYPE, "there twice"),
        ("signoff/a/b", tarfile.REGTYPE, "there twice"),
        ("signoff" + "/d" * 20, tarfile.REGTYPE, "nested more than"),
    ],
)
def test_no_member_lands_outside_its_folder(tmp_path, name, kind, complaint):
    member = tarfile.TarInfo(name.format(tmp_path))
    member.type, member.linkname = kind, str(tmp_path / "outside")
    (folder := tmp_path / "folder").mkdir()
    with pytest.raises(BadInput, match=complaint):
        frozen.unpack(packed(tmp_path / "odd.tar.gz", {"a": b""}, member), folder)
    assert not (tmp_path / "outside").exists()


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(10), st.integers(1, 255), st.booleans())
def test_a_damaged_archive_is_refused_or_gives_the_same_files(tmp_path_factory, place, flip, cut):
    folder, contents = tmp_path_factory.mktemp("damaged"), {"a": b"first" * 300, "runs/b": bytes(range(256))}
    data = bytearray(packed(file := tmp_path_factory.mktemp("archive") / "a.tar.gz", contents).read_bytes())
    data[place % len(data)] ^= flip
    file.write_bytes(data[: place % len(data)] if cut else data)
    try:
        frozen.unpack(file, folder)
    except BadInput:
        return
    assert not cut and {name: (folder / name).read_bytes() for name in contents} == contents


@pytest.mark.parametrize("change", [{}, {"report.html": b"other"}, {"extra": b""}, {f"signatures/{VENDOR}.sig": b""}])
def test_the_commands_in_the_archive_check_it_with_common_tools(week, tmp_path, change):
    packed(tmp_path / "ARCHIVE", week.contents | change)
    shutil.copy(week.allowed, tmp_path)
    script = textwrap.dedent("".join(re.findall(r"(?m)^    .*\n", week.contents["README.txt"].decode())))
    ran = subprocess.run(["sh", "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False)
    uncovered = [line for line in ran.stdout.splitlines() if line.startswith("signoff/")]
    clean = not ran.returncode and uncovered == ["signoff/SHA256SUMS", f"signoff/signatures/{BUYER}.sig"]
    assert clean == (not change), ran


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({}, "set signoff_file"),
        ({"file": "a", "order": "1"}, "Did you mean 'signoff_order_number'"),
        ({"file": "a", "order_number": 10}, "in quotes"),
        ({"file": "a", "signer": "../a"}, "one word"),
        ({"file": "a", "key": "/nowhere"}, "signoff_key: /nowhere is not a file"),
    ],
)
def test_bad_variables_are_named(given, complaint):
    with pytest.raises(BadInput, match=complaint):
        options(**given)


def test_a_later_fault_leaves_the_archive_alone_and_bars_a_new_one_for_that_node(week, tmp_path):
    site, file = Site(tmp_path, week.site.nodes), tmp_path / "later.tar.gz"
    site.host_variables = week.site.host_variables
    shutil.copytree(week.site.results, site.results)
    plant(site.nodes["node01"], "ecc_uncorrectable")
    assert not site.accept(stages="prerequisites,health").passed
    with pytest.raises(BadInput, match=r"nothing was signed \(rejected: node01\).*signoff_accepted_only"):
        sign(site, file, week.keys[BUYER], BUYER)
    with pytest.raises(BadInput, match="nothing was signed"):
        sign(site, file, week.keys[BUYER], BUYER, {"profile": "mi300x"}, accepted_only=True)
    assert not file.exists()
    result, said = sign(site, file, week.keys[BUYER], BUYER, accepted_only=True)
    assert result["accepted"] == verify(week, file)["accepted"] == ["node02"]
    for text in (said, *(members(file)[name].decode() for name in ("README.txt", "report.html"))):
        assert "NOT signed for, rejected: node01" in text


def test_no_node_is_signed_for_where_a_run_was_copied_without_its_files(week, tmp_path):
    site = Site(tmp_path, week.site.nodes)
    site.host_variables = week.site.host_variables
    shutil.copytree(week.site.results, site.results)
    (site.results / "runs/0002-emptied").mkdir()
    with pytest.raises(BadInput, match=r"nothing was signed \(incomplete: node01, node02"):
        sign(site, tmp_path / "partial.tar.gz", week.keys[BUYER], BUYER, accepted_only=True)


def test_each_signer_is_told_of_a_failure_that_was_withdrawn(week, make_site, tmp_path):
    site, file = make_site(), tmp_path / "withdrawn.tar.gz"
    test = {"command": "echo DONE; echo FAILED", "deadline": "1m", "expect": "^DONE$"}
    assert not site.accept(trial=False, site_tests={"own": test | {"reject": "^FAILED$"}}).passed
    assert site.accept(trial=False, site_tests={"own": test}).passed
    sign(site, file, week.keys[BUYER], BUYER)
    for text in (members(file)["README.txt"].decode(), sign(None, file, week.keys[VENDOR], VENDOR)[1]):
        assert "Withdrawn: site.own, which had failed" in text


def test_the_playbooks_need_no_inventory(week, tmp_path):
    given = {"signoff_file": str(tmp_path / "new.tar.gz"), "signoff_allowed_signers": str(week.allowed)}
    signer = {"signoff_key": str(week.keys[BUYER]), "signoff_signer": BUYER}
    outcome = run_playbook("playbooks/signoff.yml", None, week.site.results, **given, **signer)
    assert outcome.passed and "Signed for 2 accepted nodes" in outcome.output, outcome.output
    outcome = run_playbook("playbooks/verify.yml", None, tmp_path / "none", **given)
    assert outcome.passed and "VERIFIED" in outcome.output, outcome.output
