"""From the text of a failed run to the line that decided it, the host, the likely cause and the remedy."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, TypedDict

from . import causes
from .causes import A_FAILURE, FOLLOWS, NEVER_STARTED, OUTRANKS_ALL, Cause
from .output import MPI_TAG, Output
from .request import Request

RCCL_WARNING = re.compile(r"(?:.* )?([^\s:]{1,255}):\d+:\d+ \[-?\d+\] .{0,400}?NCCL (?:WARN|ERROR) (.*)")
TEST_ERROR = re.compile(r"(?<!\S)([^\s:]{1,255}): (Test (?:NCCL|RCCL|HIP|CUDA) failure.*|Test timeout.*)")
TEST_FAILURE = re.compile(r" \.\. (\S{1,255}) pid \d+: (Test failure.*)")
MOST_PASSAGES, MOST_CHARACTERS = 20000, 400

_HOST = r"([\w.-]*\w)"
# The most telling first: a message about another node names that node as well as its own.
_NAMED_HOSTS = [
    re.compile(pattern.replace(" ", r"\s+"), re.M)
    for pattern in (
        rf"Remote daemon: \S+ on node {_HOST}",
        rf"(?:Remote host:|target node:|Node failure on|connect to host|resolve hostname|acceptance: on) {_HOST}",
        rf"@{_HOST}: Permission denied",
        rf"(?:on node|Node:|Local host:|srun: error:(?= \S+: task)) {_HOST}",
        rf"^(?:\[\d+\.\d+\] )?\[{_HOST}(?::\d+|\]\[\[)",
    )
]
_WHO_DIED = re.compile(
    rf"on\s+node\s+{_HOST}\s+exited\s+on|\[{_HOST}:\d+\] \*\*\* Process received|srun: error: {_HOST}: task"
)
_FIRST_TO_EXIT = re.compile(r"Process name:\s+\[\S*,(\d{1,9})\]")
_KILLED = re.compile(r"\w{1,20} noticed that process rank[\s\S]{0,400}?exited\s+on\s+signal\s+(?:9|15)\b.*")
_RULER = re.compile(r"^-{20,}$", re.M)
_DETAIL = re.compile(r"^ *((?:Remote daemon|Remote host|Qualifier|Directive|Option|Executable|Exit code) *:.*)", re.M)
_ROW = re.compile(r"^ *\d+ +\d+ +[a-z]\w* .*\d\.\d+ +\d+\.\d+ +(?:\d\S*|N/A) *$", re.M)
_ROUTINE = re.compile(
    r"\s*(?:#|-{20}|\d+ +\d+ +[a-z]|$)|acceptance: (?:environment of|started on)|rccl-tests:? [Vv]ersion"
    r"|(?:RCCL|NCCL|HIP|ROCm) version|(?:Hostname|Librccl path) +:"
)
# What RCCL, UCX, ssh and MPI say in healthy runs too, some of it in alarming words.
_ADVICE = re.compile(
    r"NUMA auto balancing|Missing \"?iommu=pt|can lead to|may (?:lead to|impact|affect|degrade)|HSA_FORCE_FINE_GRAIN"
    r"|falling back|fall ?back to|using internal|will (?:be ignored|continue|use)|ignoring|is deprecated"
    r"|Could not read node #|kernel conf file|DMA_?BUF.*(?:support|enabled)|open libibverbs|NET/Plugin|MSCCL"
    r"|UCX +(?:WARN|INFO|DIAG)|^\W*warning\b|: warning: |amdgpu\.ids|help message|see all help|Authorization required"
    r"|OpenFabrics|Abort is in progress|Forwarding signal",
    re.I,
)
_ERROR_WORDS = re.compile(
    r"error|fail|fatal|abort|unable|cannot|can't|could ?n[o']t|invalid|denied|refused|not found|no such|timed? ?out"
    r"|exception|terminate|mismatch|unreachable|closed by|reset by|broken pipe|assert|truncated|unsupported"
    r"|duplicate|exceed|not (?:supported|enough)|\bno \w+ (?:found|available)",
    re.I,
)
# True of every failure, so any other error says more.
_AFTERMATH = re.compile(r"Test failure|Primary job|exited with non-zero|srun: (?:error: \S+ task|Terminating)|^\*\*\* ")
_PATTERNS = [
    (cause, re.compile(cause.pattern.replace(" ?", r"\s*").replace(" ", r"\s+"), re.M)) for cause in causes.CAUSES
]


class _Owner(TypedDict, total=False):
    node_at_fault: int | None
    """Its position among the request's hosts."""


class Diagnosis(_Owner):
    name: str
    cause: str
    remedy: str
    setup: bool
    error: str
    """The line that decided it."""
    host: str | None
    fails: bool
    """Whether a failure is proven."""
    also: str


class _Said(NamedTuple):
    at: int
    words: str
    host: str | None


def reported_failure(text: str) -> bool:
    return "Test " in text and bool(TEST_ERROR.search(text) or TEST_FAILURE.search(text))


def _worth_reading(text: str, hung: bool) -> str:
    """At the INFO level RCCL prints alarming words in healthy runs. The ranks of a hung run were killed by us."""
    text = _KILLED.sub("", text) if hung else text
    lines = [line[:2000] for line in MPI_TAG.sub("", text).splitlines() if "NCCL INFO" not in line]
    rows = [number for number, line in enumerate(lines) if _ROW.match(line)]
    early = set(rows[:-2])
    return "".join(f"{line}\n" for number, line in enumerate(lines) if number not in early)


def _said(text: str, start: int, end: int) -> _Said:
    """The lines that hold this span. One of Open MPI's messages is unwrapped, with the details that follow it."""
    start, end = text.rfind("\n", 0, start) + 1, text.find("\n", max(end - 1, start))
    line = text[start:end]
    if source := RCCL_WARNING.match(line) or TEST_ERROR.search(line) or TEST_FAILURE.search(line):
        return _Said(start, source[2].strip(), source[1])
    following = _RULER.split(text[end : end + 1500])[0]
    rulers = [ruler.end() for ruler in _RULER.finditer(text, max(start - 400, 0), start)]
    if rulers and "\n\n" not in text[rulers[-1] : start] and _RULER.search(text, end, end + 3000):
        line = text[rulers[-1] : end] + following.partition("\n\n")[0]
    elif details := re.match(r"(?:\n(?: +\S.*)?)*", following):
        following = details[0]
    host = next((named[1] for pattern in _NAMED_HOSTS if (named := pattern.search(line + following))), None)
    details_text = " ".join(" ".join(_DETAIL.findall(following)).split())
    words = " ".join(line.split())[: MOST_CHARACTERS - min(len(details_text), 200) - 1]
    return _Said(start, f"{words} {details_text}".strip(), host)


def _passages(text: str, start: int) -> Iterator[tuple[re.Match[str], str]]:
    """Each line that is neither routine nor advice. A message between Open MPI's rulers counts as one line."""
    for found in re.compile(r"^-{20,}\n(?!-{20})(.+)\n(?:.*\n){0,60}?-{20,}$|^(.+)$", re.M).finditer(text, start):
        line = found[1] or found[2]
        source = RCCL_WARNING.match(line)
        is_rccls = source or TEST_ERROR.search(line)
        if (is_rccls or not _ROUTINE.match(line)) and not _ADVICE.search(source[2] if source else line):
            yield found, source[2] if source else found[0] if found[1] else line


def _is_remark(found: re.Match[str], words: str) -> bool:
    """A warning of RCCL's that does not say that anything went wrong."""
    return "NCCL WARN" in found[0] and not _ERROR_WORDS.search(words)


def _first_error(text: str, start: int) -> _Said | None:
    """RCCL's own account is preferred to the test's, and either to the launcher's."""

    def order(passage: tuple[re.Match[str], str]) -> tuple[int, int]:
        found, words = passage
        if _AFTERMATH.search(words):
            return 4 + ("Primary job" in words), found.start()
        if TEST_ERROR.search(words):
            return 2, found.start()
        if _ERROR_WORDS.search(words):
            return 0 if "NCCL " in found[0] else 1, found.start()
        return 3 if found[1] else 6, -found.start()

    passages = islice(_passages(text, start), MOST_PASSAGES)
    best = min((passage for passage in passages if not _is_remark(*passage)), key=order, default=None)
    return _said(text, *best[0].span(1 if best[0][1] else 2)) if best else None


def _last_remark(text: str, start: int, host: str | None) -> str:
    """Where RCCL names no error, its last words may be the only lead."""
    passages = islice(_passages(text, start), MOST_PASSAGES)
    remarks = [_said(text, *found.span()) for found, words in passages if _is_remark(found, words)]
    last = next((remark for remark in reversed(remarks) if host in (None, remark.host)), None)
    return _quoted("last warning", last.words, last.host) if last else ""


def _known_causes(text: str, survived: int, started: bool) -> list[tuple[Cause, _Said]]:
    """Those that the text shows, the one that decides first."""
    found = []
    for cause, pattern in _PATTERNS:
        match = pattern.search(text, 0 if cause.proves == A_FAILURE else survived)
        if match and not (started and cause.proves == NEVER_STARTED):
            found.append((cause, _said(text, *match.span())))
    if any(cause.proves == NEVER_STARTED for cause, _ in found):  # A daemon that never ran is reported as lost too.
        found = [(cause, said) for cause, said in found if cause.name != "node_lost"]
    if any(cause.proves == A_FAILURE for cause, _ in found):
        found = [(cause, said) for cause, said in found if cause.proves != NEVER_STARTED]

    def order(item: tuple[Cause, _Said]) -> tuple[bool, bool, bool, int]:
        cause, said = item
        follows = cause.weight == FOLLOWS
        return cause.weight != OUTRANKS_ALL, follows, follows and cause.proves != A_FAILURE, said.at

    return sorted(found, key=order)


def _host_of(said: _Said, cause: Cause, text: str, output: Output, processes: Sequence[str]) -> str | None:
    """ROCm and the C library do not say where they run, but the launcher says where the first rank died."""
    if said.host or cause.name == "node_lost":
        return said.host
    if died := _WHO_DIED.search(text, said.at):
        return str(died[died.lastindex or 0])
    if (first := _FIRST_TO_EXIT.search(text)) and int(first[1]) < len(processes):
        return processes[int(first[1])]
    if cause.name == "launch":
        return next((named[1] for pattern in _NAMED_HOSTS[:3] if (named := pattern.search(text))), None)
    return _reporting_host(said, cause, text, set(processes) or set(output.hosts), len(set(processes)) > 1)


def _reporting_host(said: _Said, cause: Cause, text: str, hosts: set[str], across_nodes: bool) -> str | None:
    if source := TEST_ERROR.search(text, said.at):
        return None if cause.weight == OUTRANKS_ALL and across_nodes else source[1]
    return hosts.pop() if len(hosts) == 1 else None


def _explained(cause: Cause, error: str, host: str | None, fails: bool = False, also: str = "") -> Diagnosis:
    return Diagnosis(
        name=cause.name,
        cause=cause.cause,
        remedy=cause.remedy,
        setup=cause.setup,
        error=error[:MOST_CHARACTERS],
        host=host,
        fails=fails,
        also=also[:MOST_CHARACTERS],
    )


def _quoted(label: str, words: str, host: str | None) -> str:
    return f"{label} on {host}: {words}" if host else f"{label}: {words}"


def in_words(diagnosis: Diagnosis) -> str:
    error = diagnosis["error"] and _quoted("error", diagnosis["error"], diagnosis["host"])
    quotes = "; ".join(filter(None, (error, diagnosis["also"])))
    return f"{diagnosis['cause']} ({quotes})" if quotes else diagnosis["cause"]


def tcp_fallback(text: str) -> Diagnosis | None:
    at = text.find(causes.SOCKETS.pattern)
    if at < 0:
        return None
    line = text[text.rfind("\n", 0, at) + 1 :][:2000].partition("\n")[0].strip()
    host = re.search(r"([^\s:]+):\d+:\d+ ", line)
    return _explained(causes.SOCKETS, line, host[1] if host else None)


def diagnose(text: str, output: Output, hung: bool, processes: Sequence[str] = ()) -> Diagnosis:
    """For a run that is not complete. `processes` has the host of each MPI rank."""
    if output.wrong_values or output.out_of_bounds:
        return _explained(causes.WRONG_VALUES, f"Out of bounds values: {output.out_of_bounds}", None, fails=True)
    reported, text = reported_failure(text), _worth_reading(text, hung)
    rows = list(_ROW.finditer(text))
    survived = _survived_up_to(text, rows)
    known = _known_causes(text, survived, bool(output.rows))
    proven = any(cause.proves == A_FAILURE for cause, _ in known)
    if not proven and sum(rank["rank"] == 0 for rank in output.ranks) > 1:
        return _explained(causes.NO_MPI, "more than one process is rank 0", None, reported)
    first = _first_error(text, survived)
    if not known:
        cause = _kind_of_hang(output) if hung else causes.UNRECOGNISED
        host = _host_of(first, cause, text, output, processes) if first else None
        also = _other_lead(text, survived, first, host, rows if hung else [])
        return _explained(cause, first.words if first else "", host, reported, also)
    cause, said, also = _deciding_words(*known[0], first, text)
    fails = proven or (reported and cause.proves != NEVER_STARTED)
    return _explained(cause, said.words, _host_of(said, cause, text, output, processes), fails, also)


def _survived_up_to(text: str, rows: list[re.Match[str]]) -> int:
    """A run that went on to finish two more sizes was not stopped by what it had said before them."""
    return rows[-2].start() if len(rows) > 1 and "Reducing maxBytes" not in text else 0


def _kind_of_hang(output: Output) -> Cause:
    return causes.HANG_MIDWAY if output.rows else causes.HANG_AFTER_HEADER if output.headers else causes.HANG_AT_START


def _other_lead(text: str, start: int, first: _Said | None, host: str | None, rows: list[re.Match[str]]) -> str:
    """RCCL's last warning, unless the error is already one. Failing that, the last row."""
    is_warning = first and text.find(" NCCL WARN ", first.at, text.find("\n", first.at)) >= 0
    remark = "" if is_warning else _last_remark(text, start, host)
    return remark or (_quoted("last row", " ".join(rows[-1][0].split()), None) if rows else "")


def _deciding_words(cause: Cause, said: _Said, first: _Said | None, text: str) -> tuple[Cause, _Said, str]:
    """The cause, the line to quote for it, and an earlier or later error that is worth quoting too."""
    if cause.name == "inbox_driver" and re.search(causes.NO_PASSTHROUGH.pattern, text):
        cause = causes.NO_PASSTHROUGH
    if not first or first.at >= said.at or not _ERROR_WORDS.search(first.words) or _AFTERMATH.search(first.words):
        return cause, said, ""
    if cause.weight == FOLLOWS:
        return cause, first, _quoted("then", said.words, said.host)
    return cause, said, "" if first.words == said.words else _quoted("earlier", first.words, first.host)


def node_number(diagnosis: Diagnosis, request: Request, output: Output) -> int | None:
    """Which of the request's hosts is itself at fault. A node that only reports an error may not be."""
    if diagnosis["name"] not in causes.NODE_FAULTS or not (host := diagnosis["host"]):
        return None
    # mpirun gives out ranks in the order of the hosts, which ties a host's name to its address.
    in_order = request.launcher == "mpirun" and len(output.hosts) == len(request.hosts)
    for names in (request.hosts, output.hosts if in_order else []):
        fitting = [number for number, name in enumerate(names) if _same_host(name, host)]
        if len(fitting) == 1:
            return fitting[0]
    return None


def _same_host(one: str, other: str) -> bool:
    shorter, longer = sorted((one.lower(), other.lower()), key=len)
    return longer == shorter or longer.startswith(shorter + ".")
