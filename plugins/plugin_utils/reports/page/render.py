"""report.html. The verdict, causes, matrix and sign-off are plain HTML; a script draws the plots and nodes' pages."""

from __future__ import annotations

import base64
import functools
import hashlib
import importlib
import json
import pkgutil
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import TypedDict
from urllib.parse import quote

import jinja2
from markupsafe import Markup, escape

from ...model.checks import PASS
from ...model.text import counted, natural_order, not_real, plain
from ...records.run import Evidence
from ...verdict.node_report import NodeReport
from .. import cover_sheet, sections, signoff, story
from ..advice import advice
from ..blocks import Citation, Packer, Section, Text
from ..causes import causes
from ..document import CLUSTER, RepairState, VerdictDocument
from ..view import View
from . import matrix
from .node_page import listed_evidence, own_sections
from .raw_evidence import RawEvidence

HERE = Path(__file__).parent
SCRIPTS = ("charts.js", "sensors.js", "blocks.js", "evidence.js", "node.js", "filter.js", "report.js")
SIGNS = {"pass": "✓", "warn": "!", "fail": "✕", "unknown": "?", "not_run": "○", "waived": "W"}
SIGNS.update(accepted=SIGNS["pass"], rejected=SIGNS["fail"], incomplete=SIGNS["unknown"])
REPAIR_STATES = {
    RepairState.APPLIED: "Applied",
    RepairState.UNUSED: "Matches nothing from before it",
    RepairState.NOT_RECORDED: "Not yet recorded by a run",
}
_CELLS = {"": "<td>", **{status: f"<td class={status}>{sign}" for status, sign in SIGNS.items()}}
# The style adds this sign. As text, fifty thousand of them would slow down the opening of a large fleet.
_CELLS[PASS] = "<td class=pass>"


class _NodePage(TypedDict):
    """What node.js draws a node's page from."""

    host: str
    verdict: str
    bundle: str | None
    sections: list[object]
    evidence: list[tuple[object, ...]]


@functools.cache
def _subjects() -> list[ModuleType]:
    names = sorted(module.name for module in pkgutil.iter_modules([str(HERE.parent / "sections")]))
    return [importlib.import_module(f"{sections.__name__}.{name}") for name in names]


def _subject_sections(function: str, *arguments: object) -> Iterator[Section]:
    for subject in (subject for subject in _subjects() if hasattr(subject, function)):
        try:
            yield from getattr(subject, function)(*arguments)
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            # Odd evidence has already been judged as such. It must not also cost the operator the report.
            problem = f"This section could not be drawn from the evidence ({type(error).__name__}: {error})."
            yield Section(subject.__name__.rpartition(".")[2], [Text(problem)])


def _labels(view: View) -> dict[str, tuple[str, str]]:
    """By the evidence's path: the node whose page lists it, and what it is called there."""
    return {
        piece.path: (node.host, f"E{number}")
        for node in view.nodes
        for number, piece in enumerate(listed_evidence(node), 1)
    }


def _link(raw: RawEvidence, page_of: str | None, citation: Citation) -> tuple[str, ...] | None:
    host, label = raw.view.once(_labels).get(citation.path, ("", ""))
    return ("evidence", label, raw.place_of(citation), *[host] * (host != page_of)) if label else None


def _evidence(raw: RawEvidence, piece: Evidence) -> tuple[object, ...]:
    """As `drawEvidence` takes it. What a large fleet mostly lacks comes last, and is then left off."""
    listed, step = (_title(piece), piece.path, piece.damage, _others(raw.view, piece)), raw.step_behind(piece)
    more = (raw.texts.get(piece.path), piece.path in raw.whole, step and raw.view.once(_labels).get(step.path))
    return listed + more if any(more) else listed


def _node_data(raw: RawEvidence, node: NodeReport, packer: Packer, bundle: str | None) -> _NodePage:
    entry = raw.view.document["nodes"][node.host]
    subjects = list(_subject_sections("node_sections", raw.view, node))
    packer.cite = functools.partial(_link, raw, node.host)
    return {
        "host": node.host,
        "verdict": entry["verdict"],
        "bundle": bundle,
        "sections": packer.pack(list(own_sections(node, entry, subjects))),
        "evidence": [_evidence(raw, piece) for piece in listed_evidence(node)],
    }


def _title(piece: Evidence) -> str:
    return piece.step["key"] if "trial_for" in piece.data else piece.label or piece.kind


def _others(view: View, piece: Evidence) -> list[str]:
    """The files beside the evidence, by what their names add to its own."""
    stem = piece.path.rpartition("/")[2].removesuffix(".json")
    return [name.removeprefix(stem) for name in view.files_of(piece) if name != f"{stem}.json"]


def _in_script(value: object) -> Markup:
    return Markup(json.dumps(value, separators=(",", ":"), default=str).replace("<", "\\u003c"))


def _list_in_script(parts: Iterable[Sequence[object]]) -> Iterator[Markup]:
    yield Markup("[")
    for position, part in enumerate(parts):
        yield Markup("," if position else "") + _in_script(part)[1:-1]
    yield Markup("]")


def _script_data(view: View, bundles: dict[str, str]) -> Iterator[Markup]:
    """One JSON object, a node at a time."""
    packer, raw = Packer(), RawEvidence(view)
    packer.cite = functools.partial(_link, raw, None)
    of_fleet = packer.pack(list(_subject_sections("fleet_sections", view)))
    yield Markup('{"signs":%s,"sections":%s,"nodes":') % (_in_script(SIGNS), _in_script(of_fleet))
    yield from _list_in_script([_node_data(raw, node, packer, bundles.get(node.host))] for node in view.nodes)
    yield Markup(',"shared":')
    yield from _list_in_script(packer.shared[at : at + 1000] for at in range(0, len(packer.shared), 1000))
    yield Markup("}")


def _hosts_by_layout(document: VerdictDocument) -> dict[tuple[tuple[object, str], ...], list[str]]:
    """Nodes whose GPUs have the same slots and addresses share a table of serials."""
    layouts: dict[tuple[tuple[object, str], ...], list[str]] = {}
    for host, node in document["nodes"].items():
        layouts.setdefault(tuple((it.get("oam_id"), it["slot"]) for it in node["gpu_slots"]), []).append(host)
    return layouts


def _as_text(value: object) -> object:
    return plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _with_code(remedy: str) -> Markup:
    """What is to be typed stands between backticks."""
    return Markup(re.sub("`([^`]+)`", r'<code class="typed">\1</code>', str(escape(plain(remedy)))))


def _with_whole_ids(text: str) -> Markup:
    """A finding's id gets typed into a repair record, so no line may break at its hyphen."""
    return Markup(re.sub(r"\[?\bf-[0-9a-f]{10}\b\]?", r"<code>\g<0></code>", str(escape(plain(text)))))


def _in_css_string(text: str) -> Markup:
    return Markup("".join(it if it.isalnum() else f"\\{ord(it):06x} " for it in text))


@functools.cache
def _asset(*names: str) -> Markup:
    return Markup("\n".join((HERE / name).read_text(encoding="utf-8") for name in names))


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, finalize=_as_text, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        counted=counted,
        in_brief=story.in_brief,
        with_whole_ids=_with_whole_ids,
        with_code=_with_code,
        in_css_string=_in_css_string,
        named_by=signoff.named_by,
        limit=signoff.limit_text,
        in_order=lambda hosts: sorted(hosts, key=natural_order),
        address=lambda host: "#node/" + quote(host, safe="", errors="replace"),
        cells=lambda statuses: Markup("".join(map(_CELLS.__getitem__, statuses))),
        check_title=matrix.title_of,
    )
    return environment.from_string(str(_asset("report.html.j2")))


def report_html(view: View, verdict_sha256: str, bundles: dict[str, str]) -> Iterator[str]:
    """`bundles` holds the path of each vendor bundle, by host."""
    document, script = view.document, _asset(*SCRIPTS)
    stages = matrix.columns_by_stage(document)
    columns = [check_id for ids in stages.values() for check_id in ids]
    groups = matrix.groups(document, columns)
    summaries = [group.summary for group in groups]
    return _template().generate(
        document=document,
        not_real=not_real(document),
        advice=advice(document),
        causes=causes(document),
        stories=story.stories(document),
        event_titles=story.TITLES,
        repaired=story.accepted_after_work(document),
        layouts=_hosts_by_layout(document),
        stages=stages,
        columns=columns,
        groups=groups,
        patterns=matrix.patterns(groups),
        listed_at_first=matrix.LISTED_AT_FIRST,
        all_passed=[n for n in range(len(columns)) if all(it[n][0] in (PASS, "") for it in summaries)],
        profiles=signoff.profiles(document),
        site_checks=signoff.site_checks(view),
        not_verified=signoff.not_verified(view),
        withdrawn=signoff.withdrawn(document),
        repair_states=REPAIR_STATES,
        waiver_states=signoff.WAIVER_STATES,
        parties=cover_sheet.parties(document),
        what_is_signed=list(cover_sheet.what_is_signed(document)) if "signoff" in document else [],
        runs={run.id: run for run in view.fleet.runs},
        verdict_sha256=verdict_sha256,
        signs=SIGNS,
        cluster=CLUSTER,
        style=_asset("report.css"),
        script=script,
        script_sha256=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=_script_data(view, bundles),
    )
