import copy

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.site import check as site
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.profile import load_profile
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.site_checks import with_site_checks
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.values import BadInput
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict.results import safely
from hypothesis import given
from hypothesis import strategies as st

from extensions.simulator.fleet import write_node
from tests.support import facts_of

PROFILE = load_profile("mi355x")
GPU = "0000:15:00.0"
SOCKETS = {"query": "host.cpu.sockets", "equals": 4, "remedy": "Ask for the ordered CPUs."}


@pytest.fixture(scope="module")
def facts(tmp_path_factory):
    return facts_of(write_node(tmp_path_factory.mktemp("site") / "node"))


def judged(facts, query, **terms):
    rule = with_site_checks(PROFILE, {"own": {"query": query, "remedy": "Mend it.", **terms}}).rules["site.own"]
    return safely(lambda: site.judge(facts, rule))


@pytest.mark.parametrize(
    ("query", "comparison", "passing", "failing"),
    [
        ("host.cpu.sockets", "equals", "2", 1),
        ("host.cpu.vendor", "equals", " authenticamd", "GenuineIntel"),
        ("bios.smt_active", "equals", "no", True),
        ("gpus.*.compute_partition", "not_equals", "CPX", "spx"),
        ("gpus.*.vbios", "one_of", "00175784, 00175785", ["175784"]),
        ("values(gpus)[*].firmware.RLC", "at_least", 43, "43.5"),
        ("gpus.*.idle_samples[*].hotspot_c", "at_most", 70, 49),
        ("host.rocm.version", "min_version", "7.2", "7.10"),
        ("host.kernel", "min_version", "6.8.0", "6.11"),
        ("host.cmdline", "matches", r"\biommu=pt\b", "^iommu"),
        ("length(values(gpus)[?numa_node == `0`])", "equals", 4, 0),
        ('host.environment.login.NCCL_DEBUG || `"unset"`', "equals", "unset", "INFO"),
    ],
)
def test_each_comparison_passes_and_fails(facts, query, comparison, passing, failing):
    assert [finding.status for finding in judged(facts, query, **{comparison: passing})] == ["pass"]
    (finding,) = judged(facts, query, **{comparison: failing})
    assert (finding.status, finding.remedy) == ("fail", "Mend it.")


@pytest.mark.parametrize(
    ("query", "terms"),
    [
        ("host.cpu.socket", {"not_equals": 1}),
        ("gpus.*.firmware.RLC", {"not_equals": "x"}),
        ("gpus.*.vbois", {"not_equals": "x"}),
        ("values(gpus)[?numa_node == `7`].serial", {"not_equals": "x"}),
        ("length(values(gpus)[?power_cap < `1400`])", {"equals": 0}),
        ("length(values(gpus)[?power_cap > `1` || numa_node == `7`])", {"equals": 0}),
        ("length(values(gpus)[?power_cap_w == '1000'])", {"equals": 0}),
        ("!(host.tainted)", {"equals": True}),
        ("!(gpus[?power_cap_w > `1`])", {"equals": True}),
        ("gpus[?power_cap_w > `1`] || 'none'", {"equals": "none"}),
        ("[host.cpu.sockets, host.kernel][*].to_number(@)", {"equals": 2}),
        ("gpus.*.hops[9].width", {"equals": 16}),
        ("host.cpu", {"not_equals": "x"}),
        ("kernel_log.gap", {"not_equals": "x"}),
        ("sum(host.kernel)", {"at_least": 0}),
        ("host.rocm.version", {"at_least": 7}),
        ("host.dmi.bios_version", {"min_version": "1.4"}),
        ("host.os.version", {"not_equals": 24.1}),
        ("gpus.*.vbios", {"not_equals": 175784}),
        ("host.cpu.sockets", {"not_equals": "two"}),
    ],
)
def test_what_is_not_found_or_cannot_be_compared_is_unknown(facts, query, terms):
    (finding,) = judged(facts, query, **terms)
    assert finding.status == "unknown"
    assert "not understood" not in finding.observed


def test_seven_readings_do_not_pass_eight_gpus(facts):
    facts = copy.deepcopy(facts)
    facts["gpus"][GPU]["power_cap_w"] = None
    assert judged(facts, "gpus.*.power_cap_w", equals=1400)[0].status == "unknown"
    assert judged(facts, "min(gpus.*.power_cap_w)", equals=1400)[0].status == "unknown"
    (finding,) = judged(facts, "power_cap_w", equals=1400, each_gpu=True)
    assert (finding.status, finding.subject) == ("unknown", GPU)
    facts["gpus"][GPU]["power_cap_w"] = 1000
    (finding,) = judged(facts, "power_cap_w", at_least=1200, at_most=1400, each_gpu=True, severity="Warn")
    assert (finding.status, finding.subject, finding.observed) == ("warn", GPU, "1000")
    assert finding.expected == "power_cap_w: at least 1200 and at most 1400"


@given(st.lists(st.sampled_from(["nowhere", "gpus", ".", "*", "[]", "[0]", "[?", "]", "!", "|", "(", ")", "max"])))
def test_any_query_is_refused_or_judged_and_none_passes_without_facts(words):
    try:
        (finding,) = judged({}, "".join(words), not_equals="x")
    except BadInput:
        return
    assert finding.status == "unknown"


@pytest.mark.parametrize(
    ("checks", "message"),
    [
        ({"a": SOCKETS | {"query": "host.["}}, "site.a: query: not a JMESPath query"),
        ({"a": SOCKETS | {"query": "lenght(gpus)"}}, r"no function lenght\(\)"),
        ({"a": SOCKETS | {"query": "(" * 499 + "a" + ")" * 499}}, "nested too deeply"),
        ({"a": SOCKETS | {"query": "a." * 600 + "a"}}, "longer than 1000"),
        ({"a": SOCKETS | {"equals": None}}, "site.a: it compares with nothing"),
        ({"a": SOCKETS | {"at_leest": 1}}, "Did you mean 'at_least'"),
        ({"a": SOCKETS | {"stage": "supplemental"}}, "its stage must be prerequisites or health"),
        ({"a": SOCKETS | {"min_version": 7.1}}, "in quotes"),
        ({"a": SOCKETS | {"one_of": []}}, "at least one value"),
        ({"a": {"query": "a", "equals": 1}}, "missing limit: remedy"),
        ({"a": SOCKETS, "Site.A": SOCKETS}, "given twice"),
        ({"../a": SOCKETS}, "letters, digits"),
    ],
)
def test_a_mistake_is_refused_with_its_place(checks, message):
    with pytest.raises(BadInput, match=message):
        with_site_checks(PROFILE, checks)


def test_a_check_in_the_inventory_rejects_and_survives_judging_again(make_site):
    fleet = make_site()
    outcome = fleet.accept(stages="prerequisites", site_checks={"Sockets": SOCKETS})
    assert (outcome.passed, outcome.entry("node01", "site.sockets")["observed"]) == (False, "2")
    assert outcome.document["overrides"] == []
    assert fleet.report().verdicts() == fleet.report(profile="mi355x-2026-07").verdicts() == {"node01": "rejected"}
    assert fleet.report(site_checks={"sockets": SOCKETS | {"equals": 2}}).status("node01", "site.sockets") == "pass"
    waiver = {"check": "site.sockets", "reason": "agreed", "owner": "dc-ops", "expires": "2999-01-01"}
    assert fleet.report(waivers=[waiver]).status("node01", "site.sockets") == "waived"


def test_a_check_in_a_profile_can_hold_back_the_load_and_be_overridden(make_site, tmp_path):
    profile = tmp_path / "site.yml"
    profile.write_text(f"extends: mi355x\nchecks:\n  site.sockets: {SOCKETS | {'stage': 'health'}}\n")
    fleet = make_site()
    outcome = fleet.accept(profile=str(profile))
    assert outcome.entry("node01", "agfhc.all_lvl5")["observed"] == "blocked by site.sockets"
    outcome = fleet.report(profile=str(profile), overrides={"site.sockets": {"equals": 2}})
    assert outcome.status("node01", "site.sockets") == "pass"
    assert [(change["was"], change["value"]) for change in outcome.document["overrides"]] == [(4, 2)]
    with pytest.raises(BadInput, match="change it with acceptance_overrides"):
        fleet.report(site_checks={"sockets": SOCKETS})
