"""metrics.prom and the shipped alert rules, with the real promtool and node_exporter."""

import copy
import datetime
import json
import os
import re
import shutil
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest
import yaml
from ansible_collections.instinct.acceptance.plugins.plugin_utils.records.files import replacing
from ansible_collections.instinct.acceptance.plugins.plugin_utils.reports import prometheus

from extensions.simulator.catalogue import plant
from extensions.simulator.fleet import write_fleet
from extensions.simulator.subjects.gpu import swap_gpu
from tests.support import ROOT, Site, waiver

PROGRAMS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "instinct-acceptance/prometheus/usr/bin"
PROMTOOL = shutil.which("promtool", path=PROGRAMS) or shutil.which("promtool")
EXPORTER = shutil.which("prometheus-node-exporter", path=PROGRAMS)
needs_prometheus = pytest.mark.skipif(not (PROMTOOL and EXPORTER), reason="needs .ci/install-prometheus.sh")
RULES = ROOT / "examples/prometheus/alerts.yml"
ODD_GROUP = 'rack "1"\\ é}'
HEALTH = {"stages": "prerequisites,health", "group": ODD_GROUP}
DAY = 86400


def samples(text):
    found = re.findall(r"(?m)^instinct_acceptance_(.+) (\S+)$", text)
    return {series: float(value) for series, value in found}


def promtool(*arguments, text=None):
    ran = subprocess.run([PROMTOOL, *arguments], input=text, capture_output=True, text=True, check=False)
    assert not ran.returncode, ran.stdout + ran.stderr


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """node01 is sound, node02 faulty, node03 waived for two more days, and node04 was never reached."""
    folder = tmp_path_factory.mktemp("metrics")
    site = Site(folder, write_fleet(folder / "fleet", 4, {"node02": ["ecc_uncorrectable"], "node03": ["gpu_hot"]}))
    site.host_variables["node03"] = {
        "waivers": [waiver("gpu.idle", expires=str(datetime.date.today() + datetime.timedelta(2)))]
    }
    site.unreachable.add("node04")
    site.outcome = site.accept(**HEALTH)
    site.text = (site.results / "metrics.prom").read_text()
    return site


def test_it_says_what_the_verdict_says(site):
    found = samples(site.text)
    for host, node in site.outcome.document["nodes"].items():
        ones = [it for it in found if it.startswith(f'node_verdict{{host="{host}"') and found[it]]
        assert ones == [f'node_verdict{{host="{host}",verdict="{node["verdict"]}"}}']
        counted = sum(value for it, value in found.items() if it.startswith(f'open_findings{{host="{host}"'))
        assert counted == sum(it["status"] != "pass" for it in node["checks"])
    assert (
        found['fleet_verdict{verdict="rejected"}']
        == found['open_findings{host="node02",check="gpu.ecc",status="fail"}']
        == 1
    )
    assert found['figure{host="node01",check="memory.total",subject="",name="memory_kib"}'] > 3e9
    assert found['last_reading_timestamp_seconds{host="node04"}'] == 0 and 'simulated="true"' in site.text


def test_judging_again_does_not_freshen_a_reading_and_writes_where_it_is_told(site, tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3 * DAY)
    site.report(metrics_file=str(tmp_path / "textfile/gpus.prom"), **HEALTH)
    before, after = samples(site.text), samples((tmp_path / "textfile/gpus.prom").read_text())
    assert after["judged_timestamp_seconds"] > before["judged_timestamp_seconds"] + 2 * DAY
    assert after[(read := 'last_reading_timestamp_seconds{host="node01"}')] == before[read] > 0


def test_a_place_that_cannot_be_written_costs_no_report(make_site, tmp_path):
    (tmp_path / "file").touch()
    outcome = make_site().accept(metrics_file=str(tmp_path / "file/gpus.prom"), **HEALTH)
    assert (
        outcome.passed and "gpus.prom was not written" in outcome.output and (outcome.folder / "report.html").exists()
    )


@needs_prometheus
def test_promtool_takes_it_whatever_a_node_calls_its_figures(site):
    with site.stored(print, **HEALTH).locked() as terms:
        fleet = terms.judge(site.stored(print).archive)
    document = copy.deepcopy(site.outcome.document)
    subjects = ["a\nb", "\udc80", "x" * 252 + "\\", "x" * 5000, "x" * 6000, *map(str, range(5000))]
    document["nodes"]["node01"]["metrics"] = [
        {"id": "site.a", "subject": it, "name": "n", "value": 1e-9} for it in subjects
    ]
    text = prometheus.metrics_text(fleet, document).decode()
    promtool("check", "metrics", text=text)
    assert text.count('check="site.a"') == prometheus.MAX_FIGURES - 1 and max(map(len, text.splitlines())) < 400


@needs_prometheus
def test_the_alerts_fire_for_the_right_nodes(site, make_site, tmp_path):
    found = samples(site.text)
    start = found["judged_timestamp_seconds"] - 3 * DAY  # promtool's clock begins at 0.
    shifted = {it: max(value - start, 0) if "timestamp" in it else value for it, value in found.items()}

    def case(series, hours, **hosts):
        firing = 'count by (alertname, host) (ALERTS{alertstate="firing"}) > bool 0'
        labels = [f'{{alertname="Acceptance{name}",host="{host}"}}' for name, names in hosts.items() for host in names]
        return {
            "interval": "1h",
            "input_series": [
                {"series": f"instinct_acceptance_{it}", "values": f"{value:f}+0x200"} for it, value in series
            ],
            "promql_expr_test": [
                {
                    "expr": firing,
                    "eval_time": f"{hours}h",
                    "exp_samples": [{"labels": it.replace(',host=""', ""), "value": 1} for it in labels],
                }
            ],
        }

    in_service, profile = make_site(2), tmp_path / "health.yml"
    profile.write_text("extends: mi355x\nstages: [prerequisites, health]\n")
    in_service.accept(profile=str(profile))
    in_service.nodes["node01"].write("opt/rocm/.info/version", "7.0.99")
    plant(in_service.nodes["node01"], "gpu_busy")
    swap_gpu(in_service.nodes["node02"])
    in_service.accept(profile=str(profile), in_service=True)
    serving = samples((in_service.results / "metrics.prom").read_text())
    serving = {it: value - start if "timestamp" in it else value for it, value in serving.items()}
    standing = {"CheckFailed": ["node02"], "EvidenceMissing": ["node04"], "WaiverExpiring": ["node03"]}
    tests = [
        case(shifted.items(), 73, **standing, ReadingStale=["node04"]),
        case(shifted.items(), 122, **standing, ReadingStale=list(site.nodes)),
        case([], 2, MetricsAbsent=[""]),
        case(serving.items(), 73, Drift=["node01", "node02"], LostInService=["node02"]),
    ]
    (tmp_path / "test.yml").write_text(
        json.dumps({"rule_files": [str(RULES)], "evaluation_interval": "1h", "tests": tests})
    )
    promtool("test", "rules", tmp_path / "test.yml")
    assert len(yaml.safe_load(RULES.read_bytes())["groups"][0]["rules"]) == len(standing) + 4


@needs_prometheus
def test_node_exporter_serves_every_sample_and_passes_over_a_draft(site, tmp_path):
    (tmp_path / "gpus.prom").write_text(site.text)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    collectors = ["--collector.disable-defaults", "--collector.textfile", f"--collector.textfile.directory={tmp_path}"]
    with subprocess.Popen(
        [EXPORTER, f"--web.listen-address={address}", *collectors], stderr=subprocess.PIPE
    ) as exporter:
        try:
            assert any(b"Listening on" in line for line in exporter.stderr)
            with replacing(tmp_path / "gpus.prom") as draft:
                draft.write(b"half a li")
                draft.flush()
                direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                served = direct.open(f"http://{address}/metrics", timeout=60).read().decode()
        finally:
            exporter.terminate()
    assert "node_textfile_scrape_error 0" in served
    assert sorted(samples(served).values()) == sorted(samples(site.text).values())
