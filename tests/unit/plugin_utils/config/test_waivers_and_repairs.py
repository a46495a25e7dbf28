import datetime

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.site.comparison import COMPARISONS
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.settings import SettingsReader
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.values import BadInput

from tests.support import repair, waiver

ID = "f-0123456789"


def read(**variables):
    return SettingsReader().read({f"acceptance_{name}": value for name, value in variables.items()})


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"waivers": [waiver("gpu.ecc", subject=None)]}, "subject: it is blank"),
        ({"repairs": [repair("gpu.ecc", subject=" ")]}, "subject: it is blank"),
        ({"repairs": [repair()]}, "missing key: check, or finding"),
        ({"repairs": [repair(finding="gpu.ecc")]}, "expected the ids of findings"),
        ({"repairs": [repair(finding=[])]}, "expected the ids of findings"),
        ({"repairs": [repair("gpu.ec")]}, "Did you mean 'gpu.ecc'"),
        ({"repairs": [repair("gpu.ecc", date="2999-01-01")]}, "is in the future"),
        ({"repairs": [repair("gpu.ecc", date="03/04/2026")]}, "may be 2026-03-04 or 2026-04-03"),
        ({"repairs": [repair(finding=ID, ticket=None)]}, "ticket: expected text"),
        ({"waivers_rack1": [{"check": "gpu.ecc"}]}, "acceptance_waivers_rack1: entry 1: missing key"),
        (
            {"overrides": {"gpu.idle": {"fail_from_c": 80}}, "overrides_b": {"GPU.idle": {"Fail_from_C": 90}}},
            "acceptance_overrides and acceptance_overrides_b give different values for gpu.idle fail_from_c",
        ),
    ],
)
def test_a_mistake_is_named(variables, said):
    with pytest.raises(BadInput, match=said):
        read(**variables)


def test_a_repair_reads_the_same_however_it_is_typed():
    typed = {"Finding": f" {ID.upper()}, f-abcdefabcd", "DATE": datetime.date(2026, 1, 2), "ticket": 4711}
    typed |= {"by": "the\u00a0vendor", "action": "reseated"}
    assert (
        read(repairs=typed).repairs
        == read(repairs=[repair(finding=[ID, "f-abcdefabcd"], date="2026-01-02", ticket="4711")]).repairs
    )


@pytest.mark.parametrize("typed", ["2027/06/30", "30.06.2027", "6/30/2027", "30 Jun 2027", "June 30, 2027"])
def test_so_does_a_date_that_has_one_meaning(typed):
    assert read(waivers=[waiver("gpu.ecc", expires=typed)]).waivers[0]["expires"] == "2027-06-30"


def test_variables_that_merge_add_up():
    settings = read(
        waivers=[waiver("gpu.ecc")],
        waivers_rack1=waiver("gpu.idle"),
        repairs_week2=[repair(finding=ID)],
        overrides_a={"gpu.idle": {"fail_from_c": 80}},
        overrides_b={"gpu.idle": {"warn_from_c": 70, "fail_from_c": 80}},
    )
    assert [it["check"] for it in settings.waivers] == ["gpu.ecc", "gpu.idle"] and len(settings.repairs) == 1
    assert (settings.profile.rules["gpu.idle"]["fail_from_c"], settings.profile.rules["gpu.idle"]["warn_from_c"]) == (
        80,
        70,
    )


@pytest.mark.parametrize(
    ("name", "holds"), [("equals", True), ("not_equals", False), ("one_of", True), ("matches", True)]
)
def test_a_no_break_space_compares_as_a_space(name, holds):
    comparison = COMPARISONS[name]
    assert comparison.holds("AMD EPYC 9575F", comparison.convert("AMD\u00a0EPYC\u202f9575F")) == holds
