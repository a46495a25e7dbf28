"""A zip file for the vendor of each node that needs one: a page that states the fault, and the evidence for it."""

from __future__ import annotations

import base64
import io
import posixpath
import time
import zipfile
from collections.abc import Callable, Collection, Iterator

from ...module_utils.base.facts import Hop
from ...module_utils.base.secrets import without_secrets
from ...module_utils.jobs.curves import GPU_COLUMNS
from ...module_utils.jobs.tool_logs import LOGS_FILE
from ..model.checks import FAIL, PASS, Mender, Reason
from ..model.text import not_real, plain
from ..records.files import digest, format_sums, safe_name, write_whole
from ..records.kinds import INVENTORY, STEP
from ..records.run import Damaged, Evidence, names_in
from ..verdict.node_report import NodeReport
from ..verdict.parts import PartKind
from ..verdict.results import CheckEntry, PlacedPart
from .advice import FOLDER, needs_the_vendor
from .causes import worst_first
from .curves import curves_of
from .document import EventKind, NodeEntry
from .labels import NOUNS, capitalized, finding_text, how_to_narrow, part_label, slot_text
from .redaction import NodeNames
from .story import event_line
from .tables import csv_text
from .view import View

PAGE = "FAULT.txt"
# Other evidence is shared with other nodes, or is the site's own paperwork.
OWN_KINDS = (INVENTORY, STEP)
OWN_AFFAIRS = (EventKind.WAIVER, EventKind.EXPIRY, EventKind.SIGNOFF, EventKind.NOW)


def _fields(*pairs: tuple[str, object]) -> list[str]:
    return [f"  {name + ':':<15}{value}" for name, value in pairs if value not in (None, "")]


def _hop(hop: Hop) -> str:
    link = "{} GT/s x{} of {} GT/s x{}".format(*map(hop.get, ("speed_gts", "width", "max_speed_gts", "max_width")))
    return " ".join([f"{hop['address']}: {link}".replace("None", "?"), *(hop.get("errors") or [])])


def _pcie_path(node: NodeReport, address: str) -> list[Hop]:
    """As it was last seen: the GPU may have left the bus."""
    readings = (piece.inventory.get("gpus") or {} for piece in reversed(node.history.inventories))
    return next((gpus[address].get("hops") or [] for gpus in readings if address in gpus), [])


def _part(part: PlacedPart) -> list[str]:
    is_gpu = part["kind"] == PartKind.GPU
    unread = "none on record" if part.get("missing") else "could not be read"
    return _fields(
        ("PCI address", part["slot"]) if is_gpu else (capitalized(NOUNS[part["kind"]]), part["slot"]),
        ("PCI address", part.get("address")),
        ("OAM slot", part.get("oam_id")),
        ("Bay", part.get("bay")),
        ("Interface", part.get("interface")),
        ("GPU serial" if is_gpu else "Part serial", part["serial"] or unread),
        ("Missing", "it is not seen in this slot now" if part.get("missing") else None),
        ("Was in", slot_text(part["was"]) if "was" in part else None),
    )


def _site_limits(entry: NodeEntry, check_id: str) -> Iterator[str]:
    for change in (change for change in entry["overrides"] if change["check"] == check_id):
        yield from _fields(("Site's limit", f"{change['limit']} = {change['value']}, shipped as {change['was']}"))


def _logs(piece: Evidence | None, check: CheckEntry, files: Collection[str]) -> str:
    """A remedy that asks for AGFHC's log folder is followed by where that is."""
    if piece and (name := f"evidence/{_stem(piece)}~{LOGS_FILE}") in files:
        return name
    lacking = check["id"].startswith("agfhc.") and check.get("code") == Reason.TEST_FAILED
    return "not in this bundle; it is on the node that ran the test, after -o in the command" if lacking else ""


def _fault(number: int, check: CheckEntry, node: NodeReport, entry: NodeEntry, files: Collection[str]) -> Iterator[str]:
    piece = {piece.path: piece for piece in node.history.evidence}.get(check.get("evidence", ""))
    parts = check.get("parts", [])
    yield f"{number}. {check['id']}"
    yield from _fields(
        ("Finding", check.get("finding")),
        ("Observed", check["observed"]),
        ("Expected", check["expected"]),
        ("Subject", None if check["subject"] in (part["slot"] for part in parts) else check["subject"]),
    )
    for part in parts:
        yield from _part(part)
    yield from _fields(
        *(("Suspect", part_label(part)) for part in check.get("suspects", [])),
        ("To narrow it", how_to_narrow(check)),
        ("Recorded", check.get("recorded_at")),
        ("Rule from", check["source"]),
        ("Remedy", check["remedy"]),
        ("Evidence", f"evidence/{_stem(piece)}.*" if piece and piece.kind in OWN_KINDS else None),
        ("Log folder", _logs(piece, check, files)),
    )
    if "pcie" in check["id"]:
        yield from _fields(*(("PCIe path", _hop(hop)) for hop in _pcie_path(node, check["subject"])))
    yield from _site_limits(entry, check["id"])
    yield ""


def _stem(piece: Evidence) -> str:
    return piece.path.rpartition("/")[2].removesuffix(".json")


def _system(node: NodeReport, entry: NodeEntry) -> Iterator[str]:
    system, facts = entry["system"], node.history.last_known
    yield "SYSTEM"
    yield from _fields(
        ("Maker", system.get("sys_vendor")),
        ("Model", system.get("product_name")),
        ("System serial", system.get("product_serial")),
        ("Board serial", system.get("board_serial")),
        ("BIOS", system.get("bios_version")),
        ("OS", system["os"]),
        ("Kernel", system["kernel"]),
        ("ROCm", system["rocm"]),
        ("Driver", system["driver"]),
        ("amd-smi", facts["versions"].get("amd_smi") if facts.get("versions") else None),
        *((name, tool.get("version")) for name, tool in (facts.get("tools") or {}).items()),
    )
    yield from ("", "GPUS", f"  {'OAM':<5}{'PCI address':<15}{'Serial':<18}{'Unique id':<19}VBIOS")
    for slot in entry["gpu_slots"]:
        gpu = dict(entry["gpus"].get(slot["slot"], {}))
        fields = (slot.get("oam_id"), slot["slot"] or None, slot["serial"], gpu.get("unique_id"), gpu.get("vbios"))
        oam, address, serial, unique, vbios = ("-" if it is None else str(it) for it in fields)
        yield f"  {oam:<5}{address:<15}{serial:<18}{'MISSING' if slot.get('missing') else f'{unique:<19}{vbios}'}"


def _sources(files: dict[str, bytes]) -> Iterator[str]:
    for name, content in files.items():
        if name.endswith(".txt"):
            sources = [part.partition(b"\n")[0] for part in (b"\n" + content).split(b"\n===== ")[1:]]
            yield from (f"  {name}", *(f"    {source.decode()}" for source in sources))


def _in_brief(check: CheckEntry) -> str:
    return f"{check['id']}: {finding_text(check['subject'], check['observed'], check.get('parts', []))}"


def _page(entry: NodeEntry, judged_at: str, node: NodeReport, files: dict[str, bytes], left_out: list[str]) -> str:
    lines = [f"FAULT REPORT: {node.host} was rejected", *([not_real(entry)] if entry["simulated"] else [])]
    lines += [f"Judged {judged_at} by the profile {entry['profile']}, edition {entry['edition']}.", ""]
    lines.append("FAULTS")
    failed = [check for check in entry["checks"] if check["status"] == FAIL]
    for number, check in enumerate((check for check in failed if check["mended_by"] == Mender.VENDOR), 1):
        lines += _fault(number, check, node, entry, files)
    if own := [check for check in failed if check["mended_by"] != Mender.VENDOR]:
        lines += ["FAILED IN THE SITE'S OWN IMAGE OR SETTINGS", *(f"  {_in_brief(check)}" for check in own), ""]
    if others := [check for check in worst_first(entry["checks"]) if check["status"] not in (FAIL, PASS)]:
        lines.append("ALSO NOT PASSED")
        for check in others:
            status = str(check.get("waived_status", check["status"])).replace("_", " ")
            lines.append(f"  {status}: {_in_brief(check)}")
        lines.append("")
    lines += ["HISTORY", *(f"  {event_line(event)}" for event in entry["story"]), ""]
    lines += _system(node, entry)
    if entry["attempts"]:
        lines += ["", "ATTEMPTS"]
        lines += [f"  {one['recorded_at']} {one['id']} {one['status']}: {one['observed']}" for one in entry["attempts"]]
    lines += ["", "COMMANDS AND FILES READ, BY THE FILE THAT HOLDS THEIR OUTPUT"]
    lines += _sources(files)
    lines += ["", *(f"Left out: {text}" for text in left_out)]
    lines.append("Passwords and tokens are masked, so these copies may differ from the sealed record.")
    return "\n".join(map(plain, lines)) + "\n"


def _relevant(node: NodeReport) -> list[Evidence]:
    """What the faults rest on, every other attempt at the same tests, and the latest reading of the node."""
    faults = [result for result in node.results if result.status == FAIL]
    pieces = [result.evidence for result in faults if result.evidence]
    pieces += [piece for fault in faults for piece in node.history.steps.get(fault.id, [])]
    own = {piece.path for piece in node.history.evidence}
    return list(
        {piece.path: piece for piece in [*pieces, *node.history.inventories[-1:]] if piece.path in own}.values()
    )


def _evidence(view: View, node: NodeReport) -> tuple[dict[str, bytes], list[str]]:
    files, left_out = {}, []
    for piece in _relevant(node):
        if piece.kind not in OWN_KINDS:
            left_out.append(f"{_stem(piece)}, which is not about this node alone")
            continue
        for name in view.files_of(piece):
            try:
                content = view.read(piece, name)
            except Damaged as damage:
                left_out.append(str(damage))
            else:
                is_packed = name.endswith(LOGS_FILE)  # The node has masked what is in it.
                masked = content if is_packed else without_secrets(content.decode(errors="replace")).encode()
                files[f"evidence/{name if is_packed else name.removesuffix('.gz')}"] = masked
        if logs := piece.step.get("logs"):
            left_out += [
                f"{text} (on the node, under {posixpath.dirname(logs['folder'])})" for text in logs["left_out"]
            ]
    return files, left_out


def _curves(view: View, node: NodeReport) -> dict[str, bytes]:
    """Of each GPU that a fault names, over the whole plan. Its peers are beside it in each step's own file."""
    steps, files = curves_of(view, node), {}
    for address in dict.fromkeys(result.finding.subject for result in node.results if result.status == FAIL):
        rows = [
            (step.piece.step["key"], *row)
            for step in steps
            for row in zip(step.columns["seconds"], *(step.columns.get(f"{address} {it}", ()) for it in GPU_COLUMNS))
        ]
        if rows:
            text = "".join(csv_text(("step", "seconds", *GPU_COLUMNS), rows))
            files[f"curves/{address.replace(':', '_')}.csv"] = text.encode()
    return files


def _cper_records(node: NodeReport) -> dict[str, bytes]:
    return {
        f"cper/{_stem(piece)}-{number}.cper": base64.b64decode(record["base64"])
        for piece in _relevant(node)
        for number, record in enumerate(piece.data.get("watch", {}).get("cper", []), 1)
    }


def _anonymous(entry: NodeEntry, hide: Callable[[str], str]) -> NodeEntry:
    """A comparison with peers names them."""
    checks = [check.copy() for check in entry["checks"] if check["status"] != PASS]
    for check in checks:
        for key in ("subject", "observed", "expected", "remedy"):
            check[key] = hide(check[key])
    return {
        **entry,
        "checks": checks,
        "story": [{**it, "text": hide(it["text"])} for it in entry["story"] if it["kind"] not in OWN_AFFAIRS],
        "attempts": [
            {**it, "subject": hide(it["subject"]), "observed": hide(it["observed"])} for it in entry["attempts"]
        ],
    }


def bundle(view: View, node: NodeReport, names: NodeNames) -> bytes:
    files, left_out = _evidence(view, node)
    entry = _anonymous(view.document["nodes"][node.host], lambda text: names.without_others(text, node.host))
    page = _page(entry, view.document["generated_at"], node, files, left_out)
    files = {PAGE: without_secrets(page).encode(), **files, **_curves(view, node), **_cper_records(node)}
    files["SHA256SUMS"] = format_sums({name: digest(content) for name, content in files.items()})
    moment = time.strptime(view.document["generated_at"], "%Y-%m-%dT%H:%M:%SZ")[:6]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            member = zipfile.ZipInfo(f"{safe_name(node.host)}/{name}", moment)
            member.external_attr = 0o100644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def write_bundles(view: View) -> dict[str, str]:
    """Returns each bundle's path by host. The bundle of a node that no longer needs one is removed."""
    rejected = [node for node in view.nodes if needs_the_vendor(view.document["nodes"][node.host])]
    paths = {node.host: f"{FOLDER}/{safe_name(node.host)}.zip" for node in rejected}
    cleared = {f"{safe_name(host)}.zip" for host in view.fleet.ledger.records if host not in paths}
    for name in cleared.intersection(names_in(view.folder / FOLDER)):
        (view.folder / FOLDER / name).unlink()
    if rejected:
        (view.folder / FOLDER).mkdir(exist_ok=True)
        names = NodeNames(view.fleet.ledger.records)
        for node in rejected:
            write_whole(view.folder / paths[node.host], bundle(view, node, names), durable=False)
    return paths
