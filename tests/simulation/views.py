"""Reads each report back as a stranger's program would, and holds it to verdict.json."""

import csv
import html
import json
import re
import zipfile
from collections import Counter
from xml.etree import ElementTree

# A GPU as it is printed: address, slot and serial.
GPU = re.compile(r"(0000:[0-9a-f]{2}:00\.0) \(OAM ([0-9]+), serial (\w+)")
FINDING = re.compile(r"f-[0-9a-f]{10}")


def gpus_of(check, *keys):
    parts = (part for key in keys or ("parts", "suspects") for part in check.get(key, []))
    return {(it["slot"], str(it["oam_id"]), it["serial"]) for it in parts if it["kind"] == "gpu"}


def gpus_in(text):
    return set(GPU.findall(text))


def results(document):
    return [(host, check) for host, node in document["nodes"].items() for check in node["checks"]]


def hold_the_verdict_to_its_ledger(document):
    """Each result blames the ledger's suspects, in the slots where the ledger last saw them."""
    findings = {finding["id"]: finding for finding in document["findings"]}
    places = {part["serial"]: part["places"] for part in document["parts"]}
    for host, check in results(document):
        if (finding := findings.get(check.get("finding"))) and finding["parts"]:
            blamed = [*check.get("parts", []), *check.get("suspects", [])]
            assert blamed and {it["serial"] for it in blamed} <= set(finding["parts"]), f"wrong serial: {check}"
            for part in blamed:
                assert part["slot"] in [it["slot"] for it in places[part["serial"]] if it["host"] == host][-1:], check
    for finding in (it for it in findings.values() if it["kind"] != "gap"):
        for host in {finding["host"], *finding["open_on"]} & document["nodes"].keys():
            story = [it for it in document["nodes"][host]["story"] if finding["id"] in it["findings"]]
            story = [it for it in story if it["kind"] != "waiver"]
            assert story and story[0]["kind"] == finding["kind"], f"{host}'s story lacks {finding}: {story}"
            told = {serial for _address, _oam, serial in gpus_in(story[0]["text"])}
            ledger = {serial for it in story[0]["findings"] for serial in findings[it]["parts"]}
            assert told <= ledger or finding["kind"] == "condition", f"wrong serial: {story[0]}"
            if (finding["closed"] or {}).get("by") not in (None, "repeat"):
                assert {"closing", "withdrawal"} & {it["kind"] for it in story}, f"never closed: {finding}"


def hold_csv(folder, document):
    with (folder / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["node"] in document["nodes"]]
    for row, (host, check) in zip(rows, results(document), strict=True):
        said = row["node"], row["verdict"], row["check"], row["status"], row["finding"]
        assert said == (
            host,
            document["nodes"][host]["verdict"],
            check["id"],
            check["status"],
            check.get("finding", ""),
        )
        if check["status"] != "pass":
            named = {(oam, serial) for _address, oam, serial in gpus_of(check, "parts")}
            assert set(zip(row["oam_id"].split(), row["gpu_serial"].split())) == named, f"wrong serial: {row}"
            assert gpus_in(f"{row['parts']} {row['suspects']}") == gpus_of(check), f"wrong serial: {row}"


def hold_junit(folder, document):
    cases = [
        it for it in ElementTree.parse(folder / "junit.xml").iter("testcase") if it.get("classname") != "(cluster)"
    ]
    tags = {"fail": "failure", "unknown": "error", "not_run": "error", "waived": "skipped"}
    for case, (host, check) in zip(cases, results(document), strict=True):
        (outcome,) = case
        assert (case.get("classname"), outcome.tag) == (host, tags.get(check["status"], "system-out"))
        assert "".join(re.findall("^finding: (.*)", outcome.text, re.M)) == check.get("finding", "")
        assert gpus_in(outcome.text) == gpus_of(check), f"wrong serial: {outcome.text}"


def hold_lines_of_causes(lines, document):
    """Whatever stands beside a finding's id is about that finding's parts, and nothing else blames another."""
    checks = {(host, check.get("finding")): check for host, check in results(document)}
    for line in lines:
        hosts = [host for host in document["nodes"] if host in line.partition(": ")[0].split(", ")]
        own = [check for host, check in results(document) if host in hosts]
        if ending := re.search(rf"\[({FINDING.pattern})\]$", line):
            assert gpus_in(line) == gpus_of(checks[hosts[0], ending[1]], "parts"), f"wrong serial: {line}"
        elif hosts:
            assert gpus_in(line) <= set().union(*map(gpus_of, own)), f"wrong serial: {line}"


def hold_markdown(folder, document):
    text = (folder / "summary.md").read_text().replace("\\", "")
    for host, node in document["nodes"].items():
        assert host in re.search(rf"^- {node['verdict'].capitalize()}: (.*)", text, re.M)[1].split(", ")
        if {"replacement", "repair", "closing"} & {event["kind"] for event in node["story"]}:
            assert all(event["text"] in text for event in node["story"][:30]), f"{host}'s story is left out"
    causes = re.findall(r"^## (Fail|Unknown|Not run|Waived|Warn): (\S+)(.*?)(?=^## |\Z)", text, re.M | re.S)
    failed = {check["id"] for _host, check in results(document) if check["status"] == "fail"}
    assert {check_id for status, check_id, _body in causes if status == "Fail"} == failed
    hold_lines_of_causes([line.removeprefix("- ") for *_head, body in causes for line in body.splitlines()], document)


def _text(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", markup)).split())


def _tables(data, node):
    """The rows of each section's table, by the names of its columns."""
    shared, tables = data["shared"], {}
    for title, blocks in node["sections"]:
        for block in (it for it in blocks if it["kind"] == "table"):
            tables[title] = [dict(zip(shared[block["columns"]], shared[row])) for row in block["rows"]]
    return tables


def hold_html(folder, document):
    page = (folder / "report.html").read_text()
    data = json.loads(re.search('type="application/json">(.*?)</script>', page)[1])
    columns = re.findall(r'<th class="check"[^>]*><span>([^<]+)', page)
    causes = "".join(re.findall('<table id="causes".*?</table>', page, re.S))
    hold_lines_of_causes(map(_text, re.findall("<div[^>]*>(.*?)</div>", causes, re.S)), document)
    for shown, (host, node) in zip(data["nodes"], document["nodes"].items(), strict=True):
        row = next(it for it in re.findall("<tr data-verdict.*", page) if f">{host}</a>" in it)
        worst = {check["id"]: check["status"] for check in reversed(node["checks"])}
        assert re.findall("<td(?: class=([a-z_]+))?>", row) == [worst.get(check_id, "") for check_id in columns]
        assert (shown["host"], shown["verdict"]) == (host, node["verdict"]) and f'verdict="{node["verdict"]}"' in row
        tables, notable = _tables(data, shown), [check for check in node["checks"] if check["status"] != "pass"]
        said = Counter(
            (it["Status"][1], it["Check"][1], *sorted(gpus_in(it["Observed"]))) for it in tables.get("Findings", [])
        )
        wanted = [
            Counter(
                (it["status"], it["id"], *sorted(gpus_of(it))) for it in notable if blocked or "blocked_by" not in it
            )
            for blocked in (False, True)
        ]
        assert wanted[0] <= said <= wanted[1], f"wrong serial or status: {said}"
        failed = {check["finding"] for check in notable if check["status"] == "fail"}
        assert set(re.findall(rf"Finding ({FINDING.pattern})", str(tables.get("Findings")))) == failed
        marked = {
            (it["PCI address"][1], it["OAM"][1], it["Serial"][1]) for it in tables.get("GPUs", []) if it["Findings"]
        }
        assert marked == set().union(*(gpus_of(check, "parts") for check in notable)), f"wrong serial: {marked}"
        assert [it["What happened"] for it in tables.get("History", [])] == [event["text"] for event in node["story"]]


def hold_bundles(folder, document):
    for host, node in document["nodes"].items():
        faults = [check for check in node["checks"] if check["status"] == "fail" and check["mended_by"] == "vendor"]
        assert (folder / f"vendor/{host}.zip").exists() == bool(faults)
        if not faults:
            continue
        with zipfile.ZipFile(folder / f"vendor/{host}.zip") as archive:
            page = archive.read(f"{host}/FAULT.txt").decode()
        for text, check in zip(re.findall(r"^[0-9]+\. (.*?)\n\n", page, re.M | re.S), faults, strict=True):
            assert text.split()[:3] == [check["id"], "Finding:", check["finding"]]
            named = set(re.findall(r"PCI address: +(\S+)\n +OAM slot: +(\S+)\n +GPU serial: +(\S+)", text))
            assert (named, gpus_in(text)) == (gpus_of(check, "parts"), gpus_of(check, "suspects")), (
                f"wrong serial: {text}"
            )


def hold_every_view(folder):
    document = json.loads((folder / "verdict.json").read_bytes())
    hold_the_verdict_to_its_ledger(document)
    for hold in (hold_csv, hold_junit, hold_markdown, hold_html, hold_bundles):
        hold(folder, document)
    return document
