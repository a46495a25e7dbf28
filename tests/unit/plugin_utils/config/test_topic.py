from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.settings import SettingsReader
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.topic import with_topic_alone


def rules(**given):
    variables = {f"acceptance_{name}": value for name, value in given.items()}
    return SettingsReader().read(with_topic_alone(variables, "supplemental", "finance")).profile.rules


def test_other_optional_tests_are_off_and_the_users_overrides_stay():
    found = rules(overrides={"finance.*": {"sizes": "all"}})
    assert [found[name].enabled for name in ("finance.lmm", "rvs.gst", "agfhc.all_lvl5")] == [True, False, True]
    assert found["finance.lmm"]["sizes"] == ["all"]


def test_what_the_profile_requires_stays_on():
    assert rules(profile="mi355x-rvs")["rvs.gst"].enabled
