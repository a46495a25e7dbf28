"""Prerequisites of the host: operating system, ROCm, memory, tools and environment."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain

from ...module_utils.base.facts import Inventory, OsRelease
from ..model import values
from ..model.checks import (
    FAIL,
    PASS,
    UNKNOWN,
    UNTIL_SETUP_CHANGES,
    WARN,
    Blames,
    Check,
    Finding,
    Mender,
    Reason,
    Rule,
    verdict_on,
)
from .evidence import NoEvidence, host_of, need, version_key
from .remedies import fixed_by

KIB_PER_TIB = 1 << 30


def _is_listed(release: OsRelease, entries: Iterable[str]) -> bool:
    listed = (entry.lower().partition(" ") for entry in entries)
    return any(release["id"] == name and f"{release['version']}.".startswith(f"{start}.") for name, _, start in listed)


def _gap_in_table(release: OsRelease, rocm: str, row: str, rule: Rule) -> str:
    """Why AMD may list this OS although `row`, the last that this ROCm has reached, does not."""
    later = [other for other in sorted(rule["by_rocm"], key=version_key) if version_key(other) > version_key(row)]
    # A release that has no row of its own may be the one that added what the next row lists.
    rowless = version_key(rocm) > version_key(row)
    if row in rule["partial_rows"] or (rowless and (not later or _is_listed(release, rule["by_rocm"][later[0]]))):
        return f"may be incomplete for ROCm {rocm}" if later else f"ends at ROCm {row}"
    return ""


def supported_os(facts: Inventory, rule: Rule) -> Iterator[Finding]:
    release, table = need(facts, host_of(facts).get("os"), "host.os"), rule["by_rocm"]
    rocm = host_of(facts).get("rocm", {}).get("version") or ""
    observed = release["name"] or f"{release['id']} {release['version']}"
    row = max((row for row in table if rocm and version_key(row) <= version_key(rocm)), key=version_key, default="")
    # rocm.version reports a ROCm that the table does not cover. Then only an OS that no row lists is wrong here.
    listed = [*(table[row] if row else sorted(set(chain(*table.values())))), *rule["also"]]
    expected = f"one of {', '.join(listed)}" + (f" for ROCm {rocm}" if row else "")
    if _is_listed(release, listed):
        yield Finding(PASS, observed, expected)
    elif row and (gap := _gap_in_table(release, rocm, row, rule)):
        remedy = f"Look in AMD's matrix for ROCm {rocm}. If it lists this OS, add it to the limit `also`."
        yield Finding(UNKNOWN, f"{observed}, and the table {gap}", expected, remedy=remedy, code=Reason.UNDECIDED)
    else:
        yield Finding(FAIL, observed, expected, remedy="Install an operating system that AMD lists for this ROCm.")


def rocm_version(facts: Inventory, rule: Rule) -> Iterator[Finding]:
    version, expected = need(facts, host_of(facts).get("rocm"), "host.rocm")["version"], f"{rule['minimum']} or later"
    remedy = f"Install ROCm {expected}, with the amdgpu driver that belongs to it."
    if version is None:
        yield Finding(FAIL, "ROCm is not installed", expected, remedy=remedy)
        return
    yield Finding(verdict_on(version_key(version) >= version_key(rule["minimum"])), version, expected, remedy=remedy)
    reported = facts.get("versions", {}).get("rocm")
    if reported and version_key(reported)[:2] != version_key(version)[:2]:
        observed = f"{version} in /opt/rocm, but amd-smi reports {reported}"
        yield Finding(WARN, observed, "one ROCm release", remedy="Remove what is left of the other release.")


def memory_total(facts: Inventory, rule: Rule) -> Iterator[Finding]:
    total = need(facts, host_of(facts).get("memory_kib"), "host.memory_kib")

    def floor(tib: float) -> int:
        return int(-(-tib * KIB_PER_TIB * rule["min_percent"] // 100))

    fitted, advised = rule["fitted_tib"], rule["advised_tib"]
    size = f"{total / KIB_PER_TIB:.2f} TiB" if total >= KIB_PER_TIB else f"{total / (1 << 20):.1f} GiB"
    observed = f"MemTotal {total} kB ({size})"
    expected = f"at least {floor(fitted)} kB ({rule['min_percent']} % of {fitted} TiB)"
    remedy = "Look for missing or disabled modules with `dmidecode -t memory` and in the BMC's log."
    status = verdict_on(total >= floor(fitted))
    if status == PASS and advised and total < floor(advised):
        status, expected, remedy = WARN, f"{expected}; {advised} TiB advised", "Compare with what was ordered."
    yield Finding(
        status,
        observed,
        expected,
        remedy=remedy,
        lasts=UNTIL_SETUP_CHANGES,
        metrics={"memory_kib": total},
        code=Reason.PART_MISSING,
        blames=Blames.THE_MEMORY,
        level=fitted * KIB_PER_TIB - total,
        explained_by=r"\b(?:mem|memmap|crashkernel)=\S+",
    )


def tools_installed(facts: Inventory, rule: Rule) -> Iterator[Finding]:
    tools, expected = need(facts, facts.get("tools"), "tools"), ", ".join(rule["programs"])
    for program in rule["programs"]:
        if program not in tools:
            raise NoEvidence(f"{program} was not looked for")
        if not tools[program]["path"]:
            remedy = f"Install {program}, or name its folder in acceptance_tool_folders."
            yield Finding(FAIL, f"{program} is not installed", expected, program, remedy, lacks=program)
    for program, path in facts.get("programs", {}).items():
        if not path and program not in rule["programs"]:
            remedy = f"Install {program} before the burn-in, or name its folder in acceptance_tool_folders."
            yield Finding(WARN, f"{program} is not installed", "a later stage needs it", program, remedy, lacks=program)
    yield Finding(
        PASS, ", ".join(f"{name} {tools[name].get('version') or ''}".strip() for name in rule["programs"]), expected
    )


def environment_variables(facts: Inventory, rule: Rule) -> Iterator[Finding]:
    places = need(facts, host_of(facts).get("environment"), "host.environment")
    for name, wanted in rule["wanted"].items():
        wrong = {place: variables[name] for place, variables in places.items() if variables.get(name, wanted) != wanted}
        for place, value in list(wrong.items())[:1]:
            remedy = f"{fixed_by('os')} It sets {name}={wanted} in /etc/environment; remove any setting elsewhere."
            yield Finding(FAIL, f"{name}={value} in {place}", f"{name}={wanted}, or unset", name, remedy)
    expected = ", ".join(f"{name}={wanted}" for name, wanted in rule["wanted"].items()) + ", or unset"
    yield Finding(PASS, "no other value is set", expected)


CHECKS = [
    Check(
        "os.supported",
        "prerequisites",
        "The operating system is one that AMD lists for the installed ROCm",
        supported_os,
        {
            "by_rocm": values.mapping_of(values.list_of(values.text, commas=True), keys=values.version),
            "also": values.list_of(values.text, commas=True),
            "partial_rows": values.list_of(values.version, commas=True),
        },
        {"also": [], "partial_rows": []},
        guards_load=True,
        mended_by=Mender.SITE,
    ),
    Check(
        "rocm.version",
        "prerequisites",
        "ROCm is recent enough",
        rocm_version,
        {"minimum": values.version},
        mended_by=Mender.SITE,
    ),
    Check(
        "memory.total",
        "prerequisites",
        "All host memory is present",
        memory_total,
        {
            "fitted_tib": values.positive,
            "min_percent": values.positive,
            "advised_tib": values.optional(values.positive),
        },
        {"advised_tib": None},
    ),
    Check(
        "tools.installed",
        "prerequisites",
        "AMD's test tools are installed",
        tools_installed,
        {"programs": values.list_of(values.text, commas=True)},
        mended_by=Mender.SITE,
    ),
    Check(
        "env.variables",
        "prerequisites",
        "The HIP and HSA variables are unset or as AMD wants them",
        environment_variables,
        {"wanted": values.mapping_of(values.text)},
        mended_by=Mender.REMEDIATE,
    ),
]
