"""Prerequisites of the host: operating system, ROCm, memory, tools and environment."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils.base.machine import Facts
from ..model import values
from ..model.checks import FAIL, PASS, UNKNOWN, WARN, Check, Finding, Rule, verdict_on
from .evidence import NoEvidence, need, version_key
from .remedies import fixed_by

KIB_PER_TIB = 1 << 30


def _listed(release: Facts, entry: str) -> bool:
    name, _space, version = entry.lower().partition(" ")
    return bool(release["id"] == name and f"{release['version']}.".startswith(f"{version}."))


def supported_os(facts: Facts, rule: Rule) -> Iterator[Finding]:
    release, rows = need(facts, "host.os"), sorted(rule["by_rocm"], key=version_key)
    rocm = (facts["host"].get("rocm") or {}).get("version")
    observed = release["name"] or f"{release['id']} {release['version']}"
    reached = [row for row in rows if rocm and version_key(row) <= version_key(rocm)]
    # Without a ROCm that the table covers, rocm.version speaks up; here only an OS that no row lists is wrong.
    listed = rule["by_rocm"][reached[-1]] if reached else sorted({os for row in rows for os in rule["by_rocm"][row]})
    listed = [*listed, *rule["also"]]
    expected = f"one of {', '.join(listed)}" + (f" for ROCm {rocm}" if reached else "")
    # A release that has no row of its own may be the one that added what the next row lists.
    rowless = bool(reached) and version_key(rocm or "") > version_key(reached[-1])
    following = rows[len(reached) :]
    may_be_listed = rowless and (not following or any(_listed(release, os) for os in rule["by_rocm"][following[0]]))
    if any(_listed(release, entry) for entry in listed):
        yield Finding(PASS, observed, expected)
    elif may_be_listed or (reached and reached[-1] in rule["partial_rows"]):
        gap = f"ends at ROCm {rows[-1]}" if reached[-1] == rows[-1] else f"may be incomplete for ROCm {rocm}"
        remedy = f"Look in AMD's matrix for ROCm {rocm}. If it lists this OS, add it to the limit `also`."
        yield Finding(UNKNOWN, f"{observed}, and the table {gap}", expected, remedy=remedy)
    else:
        yield Finding(FAIL, observed, expected, remedy="Install an operating system that AMD lists for this ROCm.")


def rocm_version(facts: Facts, rule: Rule) -> Iterator[Finding]:
    version, expected = need(facts, "host.rocm")["version"], f"{rule['minimum']} or later"
    remedy = f"Install ROCm {expected}, with the amdgpu driver that belongs to it."
    if version is None:
        yield Finding(FAIL, "ROCm is not installed", expected, remedy=remedy)
        return
    yield Finding(verdict_on(version_key(version) >= version_key(rule["minimum"])), version, expected, remedy=remedy)
    reported = (facts.get("versions") or {}).get("rocm")
    if reported and version_key(reported)[:2] != version_key(version)[:2]:
        observed = f"{version} in /opt/rocm, but amd-smi reports {reported}"
        yield Finding(WARN, observed, "one ROCm release", remedy="Remove what is left of the other release.")


def memory_total(facts: Facts, rule: Rule) -> Iterator[Finding]:
    total = need(facts, "host.memory_kib")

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
    yield Finding(status, observed, expected, remedy=remedy, metrics={"memory_kib": total})


def tools_installed(facts: Facts, rule: Rule) -> Iterator[Finding]:
    tools, expected = need(facts, "tools"), ", ".join(rule["programs"])
    for program in rule["programs"]:
        if program not in tools:
            raise NoEvidence(f"{program} was not looked for")
        if not tools[program]["path"]:
            remedy = f"Install {program}, or name its folder in acceptance_tool_folders."
            yield Finding(FAIL, f"{program} is not installed", expected, program, remedy)
    for program, path in facts.get("programs", {}).items():
        if not path and program not in rule["programs"]:
            remedy = f"Install {program} before the burn-in, or name its folder in acceptance_tool_folders."
            yield Finding(WARN, f"{program} is not installed", "a later stage needs it", program, remedy)
    yield Finding(
        PASS, ", ".join(f"{name} {tools[name].get('version') or ''}".strip() for name in rule["programs"]), expected
    )


def environment_variables(facts: Facts, rule: Rule) -> Iterator[Finding]:
    places = need(facts, "host.environment")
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
    ),
    Check("rocm.version", "prerequisites", "ROCm is recent enough", rocm_version, {"minimum": values.version}),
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
    ),
    Check(
        "env.variables",
        "prerequisites",
        "The HIP and HSA variables are unset or as AMD wants them",
        environment_variables,
        {"wanted": values.mapping_of(values.text)},
    ),
]
