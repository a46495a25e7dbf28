import math
import re

import pytest
import yaml
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.site import tool
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.site import load, printed
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.profile import load_profile
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.settings import SettingsReader
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.site_checks import TESTS, with_site_checks
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model import values
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.checks import worst
from hypothesis import given
from hypothesis import strategies as st

from extensions.simulator.subjects import site_load
from extensions.simulator.subjects.gpu import swap_gpu
from tests.in_process import RunnerDied
from tests.support import ROOT, Site, repair

PROFILE = load_profile("mi355x")
TEST = {"command": "bench", "deadline": "1m", "expect": "^DONE$"}
RATE = {"after": "^rate:", "at_least": 100}
QUERY = {"query": "host.cpu.sockets", "equals": 2, "remedy": "Mend it."}
SECRET = "hf_0123456789abcdef"


def judged(text, **figure):
    rule = with_site_checks(PROFILE, {"own": TEST | {"figures": {"rate": RATE | figure}}}, TESTS).rules["site.own"]
    result = {
        "outcome": "passed",
        "problems": [],
        "params": {"command": "bench", "env": {}},
        "printed": f"{text}\nDONE\n",
    }
    return list(load.judge(result, rule))


@pytest.mark.parametrize(
    ("text", "figure", "status", "value"),
    [
        ("rate: 100", {}, "pass", 100),
        ("rate: 99.999", {}, "fail", 99.999),
        ("rate: \x1b[32m1.5E+02\x1b[0m.", {}, "pass", 150),
        ("rate: 150e-03", {}, "fail", 0.15),
        ("rate: -150", {}, "fail", -150),
        ("rate: 150\nrate: 90\nrate: 170", {}, "fail", 90),
        ("rate: 150\nrate: 190\nrate: 170", {"at_most": 180}, "fail", 190),
        ("rate: 90\nrate: 170", {"take": "Last"}, "pass", 170),
        ("rate: 60\nrate: 50", {"take": "sum", "times": 2}, "pass", 110),
        ("rate: 160", {"times": 8}, "unknown", None),
        ("rate: -nan\nrate: 170", {"take": "last"}, "fail", None),
        ("rate: Infinity", {}, "fail", None),
        ("rate: 1e999", {}, "fail", None),
        ("rate: N/A\nrate: 170", {}, "unknown", None),
        ("rate: N/A\nrate: 90", {}, "fail", 90),
        ("rate: N/A\nrate: 90", {"take": "sum"}, "unknown", None),
        ("rate: N/A\nrate: nan", {}, "fail", None),
        ("rate:\n170", {}, "unknown", None),
        ("speed: 170", {}, "unknown", None),
        ("rate: 100,500", {}, "unknown", None),
        ("rate: 1,234,500.5", {"thousands": ","}, "pass", 1234500.5),
        ("rate: 100,5", {"thousands": ","}, "unknown", None),
        ("rate: 100,500", {"unit": ","}, "pass", 100),
        ("rate: 120.3k", {}, "unknown", None),
        ("rate: 120MiB/s", {"unit": "MiB/s"}, "pass", 120),
        ("rate: 120 KiB/s", {"unit": "MiB/s"}, "unknown", None),
        ("rate: 0.150", {"after": r"^rate:.*(?=\d{3})"}, "unknown", None),
        ("rate: -150", {"after": r"^rate:\D*"}, "unknown", None),
        ("150 GFLOPS", {"after": r"^(?=\S+ GFLOPS)"}, "pass", 150),
    ],
)
def test_a_figure_is_read_whole_or_not_at_all(text, figure, status, value):
    finding = judged(text, **figure)[-1]
    assert (finding.status, finding.metrics.get("rate")) == (status, value)


@given(st.lists(st.floats(), min_size=1, max_size=4), st.sampled_from(["{!r}", "{:.17e}", "{:.17G}"]))
def test_only_finite_numbers_within_the_limit_pass(numbers, form):
    status = worst(it.status for it in judged("\n".join(f"rate: {form.format(it)}" for it in numbers)))
    assert status == ("pass" if all(100 <= it < math.inf for it in numbers) else "fail")


def test_a_match_of_no_text_is_no_match():
    assert printed.line_matching(r"\b|\s+", "some words\n") == ""


@pytest.mark.parametrize(("typed", "seconds"), [(7200, 7200), ("1.5", 1.5), ("2H", 7200), ("1h 30 min", 5400)])
def test_a_duration_is_read_as_people_write_it(typed, seconds):
    assert values.duration(typed) == seconds


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"expect": "(PASSED)?"}, "also matches where nothing was printed"),
        ({"command": "bench && echo DONE", "expect": "DONE"}, "found in the command itself"),
        ({"command": "bench size=4", "figures": {"n": {"after": "size"}}}, "the figure n is found in the command"),
        ({"figures": {"rate": RATE | {"at_most": 1}}}, "at_least is above at_most"),
        ({"figures": {"rate": {"pattern": "x"}}}, "unknown key 'pattern'.*Valid: after"),
        ({"deadline": "500ms"}, "expected a duration"),
        ({"deadline": "1h30"}, "expected a duration"),
        ({"deadline": "31d"}, "30 days"),
        ({"stage": "fabric"}, "its stage must be one of"),
        ({"command": "# later"}, "expected a command"),
        ({"secrets_file": "hf.env"}, "absolute path"),
        ({"env": {"HF_TOKEN": SECRET}}, "HF_TOKEN: this seems to hold a secret"),
        ({"env": {"PROXY": f"http://me:{SECRET}@proxy"}}, "seems to hold a secret"),
        ({"command": ["bench", "--api-key", SECRET]}, "seems to hold a secret"),
    ],
)
def test_a_mistake_is_refused_with_its_place(changes, message):
    with pytest.raises(values.BadInput, match=f"site.own: .*{message}") as refusal:
        with_site_checks(PROFILE, {"own": TEST | changes}, TESTS)
    assert SECRET not in str(refusal.value)


def test_tokens_and_variables_are_no_secrets():
    command = 'bench --max-num-batched-tokens=8192 --tokenizer=llama --api-key "$KEY" --ms-per-token=12'
    test = TEST | {"command": command, "env": {"TOKENIZERS_PARALLELISM": "false"}}
    assert with_site_checks(PROFILE, {"own": test}, TESTS).rules["site.own"]["command"] == command


def test_a_name_is_a_check_or_a_test_and_variables_add_up():
    variables = {"acceptance_site_tests": {"a": TEST}, "acceptance_site_tests_rack": {"Site.A": {"takes": "30s"}}}
    assert SettingsReader().read(variables).profile.rules["site.a"]["takes"] == 30
    with pytest.raises(values.BadInput, match=r"site\.a is also in acceptance_site_checks"):
        SettingsReader().read(variables | {"acceptance_site_checks": {"A": QUERY}})


@pytest.fixture
def site(make_site, tmp_path):
    """One node, whose only load is the site's. `bench` runs the script that `site.bench` gave it."""
    site = make_site()
    node, others = site.nodes["node01"], [it.id for it in PROFILE.rules.values() if it.stage == "performance"]
    profile = tmp_path / "quick.yml"
    off = {check_id: {"enabled": False} for check_id in others}
    profile.write_text(f"extends: mi355x\nstages: prerequisites,health,performance\nchecks: {off}")
    site.host_variables["node01"]["profile"] = str(profile)
    site.bench = lambda script: node.write("usr/bin/bench", f"#!/bin/bash\necho >>{node / 'runs'}\n{script}", 0o755)
    site.runs = lambda: (node / "runs").read_text().count("\n")
    site.bench("echo rate: 150; echo DONE")
    return site


def own(**changes):
    return {"site_tests": {"own": TEST | {"figures": {"rate": RATE}} | changes}}


def verdict(outcome):
    return outcome.verdicts()["node01"]


def test_it_runs_once_and_only_another_command_runs_it_again(site):
    outcome = site.accept(**own())
    assert (verdict(outcome), site.runs()) == ("accepted", 1)
    metric = {"id": "site.own", "subject": "", "name": "rate", "value": 150}
    assert metric in outcome.document["nodes"]["node01"]["metrics"]
    assert "rate at least 100" in (site.results / "report.html").read_text()
    assert verdict(site.report(**own(figures={"rate": RATE | {"at_least": 151}}))) == "rejected"
    assert verdict(site.report(**own(expect="^FINISHED$"))) == "rejected"
    assert (verdict(site.accept(**own(deadline="2m", expect="^DON"))), site.runs()) == ("accepted", 1)
    assert verdict(site.report(**own(env={"SIZE": 2}))) == "incomplete"
    site.bench("echo FINISHED")
    outcome = site.accept(**own(command="bench -n 2", expect="^FINISHED$", figures={}))
    assert (verdict(outcome), site.runs(), outcome.document["findings"]) == ("accepted", 2, [])


@pytest.mark.parametrize(
    ("script", "changes", "status", "observed"),
    [
        ("exit 3", {}, "fail", "the command exited 3: DONE"),
        ("kill -KILL $$", {}, "fail", "killed by signal 9"),
        ("false", {"command": "bench | cat"}, "fail", "exited 1"),
        ("false", {"command": "bench\ntrue"}, "fail", "exited 1"),
        ("trap 'exit 0' TERM; sleep 600 & wait", {"deadline": 1}, "fail", "stopped after 1 s"),
        ("echo residual FAILED", {"reject": "FAILED$"}, "fail", "it printed: residual FAILED"),
        ("", {"expect": "^PASSED$"}, "fail", "did not print what it must"),
        ("", {"command": "no-such-bench"}, "unknown", "exited 127"),
        ("", {"secrets_file": "/root/absent"}, "unknown", "No such file"),
        ("setsid sleep 600 &", {}, "unknown", "1 of its processes still ran"),
        ("yes | head -c 1100000", {}, "unknown", "more than 1 MiB"),
        ("printf 'rate: 1'; exit 127", {}, "unknown", "exited 127"),
    ],
)
def test_the_right_words_do_not_pass_a_command_that_went_wrong(site, monkeypatch, script, changes, status, observed):
    monkeypatch.setattr(tool, "LINGER_S", 0)
    site.bench(f"echo rate: 150; echo DONE\n{script}")
    outcome = site.accept(**own(**changes))
    (entry,) = outcome.entries("node01", "site.own")
    assert (outcome.passed, entry["status"]) == (False, status)
    assert observed in entry["observed"]


@pytest.mark.parametrize("script", ["yes | head -c 2200000; echo FAILED", "echo rate: 90; exit 127"])
def test_a_failure_counts_in_a_run_that_gave_no_whole_answer(site, script):
    site.bench(script)
    assert verdict(site.accept(**own(reject="^FAILED$"))) == "rejected"


def test_a_mask_hides_no_result():
    results = "tokens_match=False bad_keys=3 verify_pass=0 key_check='FAILED' tokens_per_s=1,234,567.5"
    assert tool._masked(results) == results
    masked = tool._masked(f"cache_key={SECRET},status=FAILED password=123456 token=no{SECRET} secret=1-{SECRET}")
    assert "status=FAILED" in masked and "123456" not in masked


def test_a_test_is_owed_in_any_stage_and_a_void_pass_stays_void_in_another(site):
    assert site.accept(**own(stage="supplemental")).status("node01", "site.own") == "not_run"
    assert verdict(site.accept(**own())) == "accepted"
    swap_gpu(site.nodes["node01"])
    assert site.accept(**own(stage="host")).status("node01", "site.own") == "not_run"


def test_a_test_that_lacked_its_secret_runs_again_with_it(site):
    site.nodes["node01"].write("root/hf.env", f"HUB={SECRET}")
    site.bench('[ -n "$HUB" ] && echo rate: 150 && echo DONE')
    assert verdict(site.accept(**own())) == "rejected"
    assert verdict(site.accept(**own(secrets_file="/root/hf.env"))) == "accepted"


def test_an_edit_does_not_let_a_shortfall_go_with_a_forgotten_test(site, tmp_path):
    site.bench("echo rate: 10; echo DONE")
    site.accept(**own())
    site.accept(**own(figures={"rate": RATE | {"at_least": 90}}))
    assert verdict(site.accept()) == "rejected"
    elsewhere = Site(tmp_path / "elsewhere", site.nodes)
    elsewhere.host_variables = site.host_variables
    assert verdict(elsewhere.accept()) == "rejected"
    assert verdict(site.accept(site_tests={})) == "accepted"


@pytest.mark.parametrize("mistake", [{"expect": "^FINISHED$"}, {"command": "bench; exit 2"}])
def test_a_mistake_that_was_corrected_does_not_return_with_a_new_name(site, mistake):
    assert verdict(site.accept(**own(**mistake))) == "rejected"
    assert verdict(site.accept(**own())) == verdict(site.accept(site_tests={"other": TEST})) == "accepted"


def test_a_deadline_that_is_raised_asks_for_another_run_and_is_listed(site):
    site.bench("exec sleep 600")
    site.accept(**own(deadline=1))
    site.bench("echo rate: 150; echo DONE")
    assert verdict(site.accept(force=True, **own(deadline=1))) == "rejected"
    outcome = site.accept(**own())
    assert verdict(outcome) == "accepted" and "Withdrawn: site.own" in outcome.output


def test_a_failure_outlives_luck_a_comment_a_new_name_and_a_new_folder(site, tmp_path):
    site.bench("exit 1")
    site.accept(**own())
    site.bench("echo rate: 150; echo DONE")
    for variables in (
        {"force": True, **own()},
        own(command="bench   # once more"),
        {"site_tests": {"other": TEST}},
        {},
        {"site_tests": {}},
        {"site_checks": {"own": QUERY}},
    ):
        assert site.accept(**variables).status("node01", "site.own") == "fail", variables
    elsewhere = Site(tmp_path / "elsewhere", site.nodes)
    elsewhere.host_variables = site.host_variables
    assert elsewhere.accept().status("node01", "site.own") == "fail"
    outcome = site.accept(**own(command="bench --mended"))
    assert verdict(outcome) == "accepted" and "failed under an earlier command" in outcome.output


def test_a_wrong_result_needs_a_repair_and_no_command_runs_that_was_taken_away(site):
    site.bench("echo FAILED")
    site.accept(**own(reject="FAILED"))
    site.bench("echo rate: 150; echo DONE")
    smaller = own(reject="FAILED", command="bench --small")
    assert verdict(site.accept(force=True, **smaller)) == "rejected"
    runs, outcome = site.runs(), site.accept(repairs=[repair("site.own")])
    assert (verdict(outcome), site.runs()) == ("incomplete", runs)
    assert "give it in acceptance_site_tests again" in outcome.output
    assert verdict(site.accept(repairs=[repair("site.own")], **smaller)) == "accepted"


def test_a_shortfall_stays_until_its_limit_is_withdrawn_on_record(site):
    site.bench("echo rate: 90; echo DONE")
    site.accept(**own())
    assert verdict(site.accept()) == verdict(site.accept(site_tests={"other": TEST})) == "rejected"
    runs, outcome = site.runs(), site.accept(**own(figures={"rate": RATE | {"at_least": 80}}))
    assert (verdict(outcome), site.runs()) == ("accepted", runs)
    assert "Withdrawn: site.own, which had failed; it expected rate at least 100" in outcome.output


def die(*_arguments):
    raise RunnerDied


def files_with(text, *folders):
    paths = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return [path.name for path in paths if text.encode() in path.read_bytes()]


@pytest.mark.parametrize("runner_dies", [False, True])
def test_a_secret_reaches_the_command_and_no_record(site, monkeypatch, runner_dies):
    node = site.nodes["node01"]
    node.write("root/hf.env", f"# For the hub\nexport HUB='{SECRET}'")
    site.bench(f'[ "$HUB" = {SECRET} ] && echo "with $HUB password=hunter22 tokens_per_s=150" && echo DONE')
    if runner_dies:
        monkeypatch.setattr(tool, "_left_running", die)
    outcome = site.accept(**own(secrets_file="/root/hf.env", figures={"rate": RATE | {"after": "tokens_per_s"}}))
    assert verdict(outcome) == ("incomplete" if runner_dies else "accepted")
    assert files_with(SECRET, site.results, site.folder / "session") == files_with("hunter22", site.results) == []
    assert files_with(SECRET, node / "var/lib") == ["output-1.log"] * runner_dies


def test_a_wrong_result_counts_although_the_runner_died(site, monkeypatch):
    site.bench("echo FAILED")
    monkeypatch.setattr(tool, "_left_running", die)
    assert site.accept(**own(reject="FAILED")).status("node01", "site.own") == "fail"


def test_a_figure_is_compared_across_the_fleet(make_site, site):
    fleet = Site(site.folder / "five", make_site(5, {"node03": ["hpl_slow"]}).nodes)
    test = site_load.TEST | {"figures": {"hpl_gflops": {"after": site_load.TEST["figures"]["hpl_gflops"]["after"]}}}
    outcome = fleet.accept(site_tests={"hpl": test}, tool_folders=["/opt/rochpl"], **site.host_variables["node01"])
    assert [host for host in fleet.nodes if outcome.status(host, "node.outlier") == "warn"] == ["node03"]
    assert re.match(r"site\.hpl: hpl_gflops is .* below", outcome.entry("node03", "node.outlier")["observed"])


def test_the_example_of_the_manual_is_valid_and_has_the_patterns_that_are_tested():
    example = yaml.safe_load((ROOT / "docs/site-tests.md").read_text().split("```")[1].removeprefix("yaml"))
    rule = SettingsReader().read(example).profile.rules["site.hpl"]
    assert (rule["expect"], rule["reject"]) == (site_load.TEST["expect"], site_load.TEST["reject"])
    assert rule["figures"]["hpl_gflops"]["after"] == site_load.TEST["figures"]["hpl_gflops"]["after"]
