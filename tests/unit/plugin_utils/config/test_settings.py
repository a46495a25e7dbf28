import datetime
import re

import pytest
import yaml
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.profile import load_profile, shipped_names
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.settings import SettingsReader, Tags
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.variables import ACCEPTANCE
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.values import BadInput

from tests.support import ROOT

WAIVER = {"check": "gpu.ecc", "reason": "RMA agreed", "owner": "dc-ops", "expires": "2099-01-01"}
SITE_PROFILE = "extends: mi355x\nchecks:\n  memory.total:\n    fitted_tib: 2\n"


def read(tags=None, **given):
    return SettingsReader(tags).read({f"acceptance_{name}": value for name, value in given.items()})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"profile": "mi355"}, "Did you mean 'mi355x'"),
        ({"profile": "site.yml"}, "is not a file"),
        ({"stages": "helth"}, "Did you mean 'health'"),
        ({"stages": ""}, "no stage is selected"),
        ({"overides": {}}, "Did you mean 'acceptance_overrides'"),
        ({"overrides": {"rccl.allreduce": {}}}, "Did you mean 'rccl.all_reduce'"),
        ({"overrides": {"rocm.version": {"minimun": "7.1"}}}, "Did you mean 'minimum'"),
        ({"overrides": {"rocm.version": {"minimum": 7.1}}}, "in quotes"),
        ({"overrides": {"memory.total": {"fitted_tib": "nan"}}}, "expected a number"),
        ({"overrides": {"memory.total": 2}}, "expected a mapping"),
        ({"overrides": {"log.kernel": {"allow": ["("]}}}, "not a regular expression"),
        ({"overrides": {"gpu.ecc": {"enabled": False}}}, "acceptance_waivers"),
        ({"overrides": {"gpu.ecc": {"stage": "supplemental"}}}, "acceptance_waivers"),
        ({"waivers": [{**WAIVER, "check": "gpu.ec"}]}, "Did you mean 'gpu.ecc'"),
        ({"waivers": [{**WAIVER, "check": "node.access"}]}, "cannot be waived"),
        ({"waivers": [{**WAIVER, "expires": "01/02/2027"}]}, "YYYY-MM-DD"),
        ({"waivers": [{**WAIVER, "reason": " "}]}, "reason: expected text"),
        ({"waivers": [{"check": "gpu.ecc"}]}, "missing key: reason, owner, expires"),
        ({"attestations": [{"check": "gpu.ecc", "file": "x", "owner": "o", "statement": "s"}]}, "attestable check"),
        ({"gate": "maybe"}, "true or false"),
    ],
)
def test_mistakes_are_named(given, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        read(**given)


def test_settings_as_people_type_them():
    settings = read(
        profile=" MI355X ",
        stages="Health, BURN_IN,",
        gate="No",
        overrides={"Memory.Total": {"FITTED_TIB": "2.0"}},
        waivers={**WAIVER, "expires": datetime.date(2099, 1, 1)},
    )
    assert (settings["stages"], settings["gate"]) == (["health", "burn_in"], False)
    assert settings["waivers"] == [{**WAIVER, "subject": None}]
    (change,) = settings.profile.data["overrides"]
    assert (change["check"], change["was"], change["value"]) == ("memory.total", 3, 2)


@pytest.mark.parametrize(
    ("run", "skip", "stages"),
    [
        (["all"], ["burn_in"], ["prerequisites", "health", "performance"]),
        (["health", "supplemental"], [], ["health", "supplemental"]),
        (["theirs"], [], ["prerequisites", "health", "burn_in", "performance"]),
    ],
)
def test_tags_select_stages(run, skip, stages):
    assert read(Tags.from_command_line(run, skip, inherited={"theirs"}))["stages"] == stages


@pytest.mark.parametrize(("run", "skip"), [(["helth"], []), (["all"], ["burnin"]), (["other"], [])])
def test_tags_that_would_silently_do_the_wrong_thing_are_refused(run, skip):
    with pytest.raises(BadInput, match="--tags"):
        Tags.from_command_line(run, skip, ())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_site_profile_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "site.yml").write_bytes(SITE_PROFILE.replace("\n", "\r\n").encode(encoding))
    profile = load_profile("site.yml", folder=tmp_path)
    assert profile.rules["memory.total"]["fitted_tib"] == 2
    assert [change["origin"] for change in profile.data["overrides"]] == ["site.yml"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("checks: {}", "must extend"),
        ("extends: site.yml", "extends itself"),
        ("extends: parts/instinct", "names no GPU"),
        (SITE_PROFILE + "checks: {}", "given twice"),
        ("a: &a [1]\nb: *a", "aliases"),
        ("[" * 20 + "]" * 20, "nested"),
        ("#" * (2 << 20), "larger than"),
        ("extends: mi355x\nchecks: {agfhc.new: {}}", "listed_s"),
    ],
    ids=range(8),
)
def test_bad_site_profiles(tmp_path, text, message):
    (tmp_path / "site.yml").write_text(text)
    with pytest.raises(BadInput, match=message):
        load_profile("site.yml", folder=tmp_path)


@pytest.mark.parametrize("name", shipped_names())
def test_every_shipped_check_names_its_source(name):
    profile = load_profile(name)
    assert [check_id for check_id, given in profile.data["checks"].items() if "source" not in given] == []
    assert profile.data["overrides"] == []


def test_every_variable_is_in_the_argument_spec():
    spec = yaml.safe_load((ROOT / "roles/acceptance/meta/argument_specs.yml").read_bytes())
    assert {f"acceptance_{name}" for name in ACCEPTANCE} <= set(spec["argument_specs"]["main"]["options"])


def test_an_address_that_yaml_read_as_a_number_is_refused():
    waiver = yaml.safe_load("{check: gpu.ecc, subject: 0000:05:00.0, reason: x, owner: dc-ops, expires: 2999-01-01}")
    with pytest.raises(BadInput, match=r"subject: put 300\.0 in quotes"):
        SettingsReader().read({"acceptance_waivers": [waiver]})
