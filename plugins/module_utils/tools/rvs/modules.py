"""What each module of RVS must say for an action to count. RVS exits 0 either way, and a crash prints no FALSE."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from ..gpu_results import NUMBER, FaultKind, GpuResults, pair_name
from .output import Action

Settings = Mapping[str, str]

_GPU = r"\[GPU:: *([0-9]+)\] "
_PLACED_GPU = r"\[GPU:: *[0-9]+ - *([0-9]+) - [0-9a-fA-F:.]+\]"
_RATE = rf"(?:({NUMBER}) GBps|\(not measured\))"
MEMORY_TESTS = range(1, 12)


def _found(action: Action, pattern: str) -> Iterator[re.Match[str]]:
    return filter(None, map(re.compile(pattern).match, action.messages))


def _address(results: GpuResults, kfd_id: str) -> str:
    if kfd_id not in results.by_kfd_id:
        results.doubt(f"RVS names GPU {kfd_id}, which the driver does not list")
    return results.by_kfd_id.get(kfd_id, f"GPU {kfd_id}")


def _per_gpu(results: GpuResults, action: Action, pattern: str) -> list[tuple[str, re.Match[str]]]:
    """The first group of `pattern` is the KFD id."""
    return [(_address(results, match[1]), match) for match in _found(action, pattern)]


def _expect_verdicts(results: GpuResults, action: Action, settings: Settings, heard: list[str]) -> None:
    repeats = int(settings["count"]) if re.fullmatch("[0-9]{1,9}", settings.get("count", "")) else 1
    whole = [gpu for gpu, times in Counter(heard).items() if times >= repeats]
    results.expect_gpus(whole, f"{action.name}: a result")


def gpup(results: GpuResults, action: Action, _settings: Settings) -> None:
    listed = {gpu for gpu, _match in _per_gpu(results, action, r"gpup ([0-9]+) \w+ \S")}
    results.expect_gpus(listed, f"{action.name}: properties")


def gst(results: GpuResults, action: Action, settings: Settings) -> None:
    heard = []
    for gpu, line in _per_gpu(results, action, rf"{_GPU}GFLOPS ({NUMBER}) Target GFLOPS: ({NUMBER}) met: (TRUE|FALSE)"):
        results.figure(f"{action.name}_gflops", float(line[2]), gpu)
        if line[4] == "FALSE":
            results.fault(FaultKind.BELOW_TARGET, f"{action.name} reached {line[2]} of {line[3]} GFLOPS", gpu)
        # A target of 0 is met by doing nothing.
        if line[4] == "FALSE" or float(line[2]):
            heard.append(gpu)
    for gpu, line in _per_gpu(results, action, rf"{_GPU}((?:self|accu)-check error)"):
        results.fault(FaultKind.WRONG_DATA, f"{action.name} computed wrong results ({line[2]})", gpu)
    _expect_verdicts(results, action, settings, heard)


def iet(results: GpuResults, action: Action, settings: Settings) -> None:
    peaks: dict[str, float] = {}
    for gpu, line in _per_gpu(results, action, rf"{_GPU}Power\(W\) ({NUMBER})"):
        peaks[gpu] = max(float(line[2]), peaks.get(gpu, 0))
    for gpu, watts in peaks.items():
        results.figure(f"{action.name}_peak_w", watts, gpu)
    verdicts = _per_gpu(results, action, rf"{_GPU}pass: (TRUE|FALSE)")
    for gpu, line in verdicts:
        if line[2] == "FALSE":
            peak = f", at a peak of {peaks[gpu]:g} W" if gpu in peaks else ""
            results.fault(FaultKind.BELOW_TARGET, f"{action.name} ended in pass: FALSE{peak}", gpu)
    _expect_verdicts(results, action, settings, [gpu for gpu, _line in verdicts])


def mem(results: GpuResults, action: Action, settings: Settings) -> None:
    """Its results name no GPU, so they are counted.

    Test 1 prints PASS whatever it found, and tests 8 and 9 do after a retry. Only debug level 3 shows the errors.
    """
    if errors := sum(int(line[1]) for line in _found(action, r"mem Number of errors :([0-9]{1,15})")):
        results.fault(
            FaultKind.WRONG_DATA, f"{action.name} found {errors} memory errors; RVS does not say on which GPU"
        )
    for line in _found(action, r"mem +Test [0-9]+ ?: FAIL.*"):
        results.fault(FaultKind.WRONG_DATA, f"{action.name}: {line[0]}")
    finished = _per_gpu(results, action, r"mem ([0-9]+) +Memory tests : [0-9]+ tests complete")
    _expect_verdicts(results, action, settings, [gpu for gpu, _line in finished])
    _expect_memory_tests(results, action, settings, max(len(finished), len(results.gpus)))


def _expect_memory_tests(results: GpuResults, action: Action, settings: Settings, wanted: int) -> None:
    passes = Counter(int(line[1]) for line in _found(action, r"mem Test ([0-9]{1,2}) : PASS"))
    started = {int(line[1]) for line in _found(action, r"mem +Test ([0-9]{1,2})\b")}
    excluded = {int(index) + 1 for index in re.findall("[0-9]{1,2}", settings.get("exclude", ""))}
    for test in sorted(started | (set(MEMORY_TESTS) - excluded)):
        if passes[test] < wanted:
            results.doubt(f"{action.name}: test {test} passed {passes[test]} times, not {wanted}")
    rates = [float(line[1]) for line in _found(action, rf"mem Test 11: .* bandwidth = ({NUMBER}) ?GB/s")]
    if len(rates) >= wanted:
        results.figure("bandwidth_gbps", min(rates))
    elif 11 in started:
        results.doubt(f"{action.name}: test 11 gave {len(rates)} bandwidths, not {wanted}")


def pebb(results: GpuResults, action: Action, _settings: Settings) -> None:
    link = rf"\[CPU:: *([0-9]+)\] {_PLACED_GPU}"
    distances = {
        (line[1], _address(results, line[2])) for line in _found(action, rf"pcie-bandwidth {link} distance:[0-9]")
    }
    measured = set()
    for line in _found(action, rf"pcie-bandwidth \[[ 0-9/]+\] {link} h2d::\w+ d2h::\w+ {_RATE}"):
        gpu = _address(results, line[2])
        if line[3]:
            results.figure(f"{action.name}_gbps", float(line[3]), gpu)
            measured.add((line[1], gpu))
        if line[3] and not float(line[3]):
            results.fault(FaultKind.BELOW_TARGET, f"{action.name} moved no data to or from CPU {line[1]}", gpu)
    cpus = {cpu for cpu, _gpu in distances | measured}
    whole = [gpu for gpu in results.gpus if cpus and {(cpu, gpu) for cpu in cpus} <= distances & measured]
    results.expect_gpus(whole, f"{action.name}: a distance and a bandwidth from every CPU")


def peqt(results: GpuResults, action: Action, _settings: Settings) -> None:
    answers = {line[1].lower() for line in _found(action, r"(?i)peqt (true|false)\Z")}
    if "false" in answers:
        results.fault(FaultKind.REPORTED, f"{action.name} is false: a PCIe capability of some GPU is not as expected")
    elif not answers:
        results.doubt(f"{action.name}: there is no result")


def pbqt(results: GpuResults, action: Action, settings: Settings) -> None:
    link = f"{_PLACED_GPU} {_PLACED_GPU}"
    listed, measured = [], []
    for line in _found(action, rf"p2p {link} peers:(true|false)"):
        pair = _address(results, line[1]), _address(results, line[2])
        listed.append(pair)
        if line[3] == "false":
            results.fault(FaultKind.BELOW_TARGET, "these GPUs are not peers", pair_name(*pair))
    results.expect_pairs(listed, f"{action.name}: a peer status")
    for line in _found(action, rf"(?:a2a-)?p2p-bandwidth\[[ 0-9/]+\] {link} (?:bidirectional: \w+ )?{_RATE}"):
        pair = _address(results, line[1]), _address(results, line[2])
        if line[3]:
            results.figure(f"{action.name}_pair_gbps", float(line[3]), *pair)
            measured.append(pair)
        if line[3] and not float(line[3]):
            results.fault(FaultKind.BELOW_TARGET, f"{action.name} moved no data", pair_name(*pair))
    if settings.get("test_bandwidth", "true").lower() != "false":
        results.expect_pairs(measured, f"{action.name}: a bandwidth")


def babel(results: GpuResults, action: Action, _settings: Settings) -> None:
    unit = "mibps" if any(_found(action, r"GPU Id +Function +MiBytes")) else "mbps"
    rows = _per_gpu(results, action, rf"([0-9]+) +(Read|Write|Copy|Mul|Add|Triad|Dot) +({NUMBER}) ")
    for gpu, row in rows:
        results.figure(f"{action.name}_{row[2].lower()}_{unit}", float(row[3]), gpu)
    measured, kernels = {(gpu, row[2]) for gpu, row in rows if float(row[3])}, {row[2] for _gpu, row in rows}
    whole = [gpu for gpu in results.gpus if kernels and all((gpu, kernel) in measured for kernel in kernels)]
    results.expect_gpus(whole, f"{action.name}: a whole table")


READERS: dict[str, Callable[[GpuResults, Action, Settings], None]] = {
    reader.__name__: reader for reader in (gpup, gst, iet, mem, pebb, peqt, pbqt, babel)
}
