"""The ROCm Validation Suite. It acts out short configurations of its own, and exits 0 when an action fails.

`script_load` knows each module as `rvs_MODULE`. With the outcome `fail`, GPU 3 in bus order fails that module.
"""

from __future__ import annotations

import itertools
import re

from ..catalogue import fault
from ..node import Node
from ..standin import complain, load_script, option, script_load
from .benchmarks import REQUIRED_MODEL, STREAM_SHARES, rate, start_load, visible_gpus
from .gpu import hip_order, state
from .kfd import CPU_NODES
from .pci import GPUS

CONFIGS = "opt/rocm/share/rocm-validation-suite/conf"
FAILING = GPUS[3]
BURN_IN = {"acceptance_stages": "prerequisites,health,burn_in"}


class Run:
    """One action. Each module is a method, which returns whether it passed."""

    def __init__(self, node: Node, settings: dict[str, str], clock: float, verbose: bool) -> None:
        self.node, self.settings, self.clock, self.verbose = node, settings, clock, verbose
        self.gpus = visible_gpus(node)
        self.ids = {gpu: state(node, gpu)["kfd_id"] for gpu in self.gpus}
        self.nodes = {gpu: number for number, gpu in enumerate(hip_order(node), CPU_NODES)}
        self.failing = FAILING if load_script(node, f"rvs_{settings['module']}").get("outcome") == "fail" else ""

    def log(self, message: str, level: str = "RESULT") -> None:
        if level == "RESULT" or self.verbose:
            print(f"[{level:6}] [{int(self.clock):6d}.{int(self.clock % 1 * 1e6):<6d}] {message}")
            self.clock += 0.00137

    def say(self, message: str, level: str = "RESULT") -> None:
        self.log(f"[{self.settings['name']}] {message}", level)

    def pass_time(self) -> None:
        self.clock += int(self.settings.get("duration", 0)) / 1000

    def placed(self, gpu: str) -> str:
        return f"[GPU:: {self.nodes[gpu]} - {self.ids[gpu]:5d} - {gpu}]"

    def gpup(self) -> bool:
        for gpu in self.gpus:
            self.say(f"gpup {self.ids[gpu]} simd_count {4 * self.node.model['compute_units']}")
            self.say(f"gpup {self.ids[gpu]} 0 node_from {self.nodes[gpu]}")
        if self.failing:
            complain(f"RVS-ERROR [GPUP] [{self.settings['name']}] Action failed to run successfully.")
        return not self.failing

    def peqt(self) -> bool:
        self.say(f"peqt {'false' if self.failing else 'true'}")
        return True

    def gst(self) -> bool:
        target, passed = int(self.settings["target_stress"]), True
        for gpu in self.gpus:
            gflops = int(rate(self.node, f"{self.settings['data_type']}_gflops", gpu) / (1 + (gpu == self.failing)))
            self.say(f"[GPU:: {self.ids[gpu]:5d}] Start of GPU ramp up")
            self.pass_time()
            self.say(f"[GPU:: {self.ids[gpu]:5d}] GFLOPS {gflops}")
            met = "TRUE" if gflops >= target else "FALSE"
            self.say(f"[GPU:: {self.ids[gpu]:5d}] GFLOPS {gflops} Target GFLOPS: {target} met: {met}")
            passed = passed and gflops >= target
        return passed

    def iet(self) -> bool:
        target = int(self.settings["target_power"])
        watts = {gpu: state(self.node, gpu)["power_cap_w"] * (0.7 if gpu == self.failing else 1) for gpu in self.gpus}
        for gpu in self.gpus:
            self.say(f"[GPU:: {self.ids[gpu]:5d}] Power(W) {watts[gpu]:f}")
        self.pass_time()
        for gpu in self.gpus:
            self.say(f"[GPU:: {self.ids[gpu]:5d}] pass: {'TRUE' if watts[gpu] >= target else 'FALSE'}")
        return all(reached >= target for reached in watts.values())

    def mem(self) -> bool:
        for test, gpu in itertools.product(range(1, 12), self.gpus):
            self.say(f"mem Test {test} [simulated pattern]")
            if test == 1 and gpu == self.failing:
                self.say("mem Number of errors :3", "INFO")
            if test == 11:
                gbps = rate(self.node, "stream_mbps", gpu) / 2130
                self.say(f"mem Test 11: elapsedtime = {12.8e6 / gbps:f} bandwidth = {gbps:f}GB/s ")
            self.say(f"mem Test {test} : PASS")  # The real test 1 says so whatever it found.
        for gpu in self.gpus:
            self.say(f"mem {self.ids[gpu]}  Memory tests : 11 tests complete \n", "INFO")
        return True

    def pebb(self) -> bool:
        links = list(itertools.product(self.gpus, range(CPU_NODES)))
        for gpu, cpu in links:
            self.say(f"pcie-bandwidth [CPU:: {cpu}] {self.placed(gpu)} distance:20 PCIe:20")
        self.pass_time()
        for number, (gpu, cpu) in enumerate(links, 1):
            gbps = 0 if gpu == self.failing else rate(self.node, "pcie_gbps", gpu)
            self.say(
                f"pcie-bandwidth [{number:2d}/{len(links)}] [CPU:: {cpu}] {self.placed(gpu)} h2d::true d2h::false "
                f"{gbps:.3f} GBps duration: 0.250000 secs"
            )
        return True

    def pbqt(self) -> bool:
        pairs = list(itertools.permutations(self.gpus, 2))
        peers = [pair for pair in pairs if pair != (self.failing, GPUS[0])]
        for gpu, peer in pairs:
            status = "true distance:15 xGMI:15" if (gpu, peer) in peers else "false distance:-1"
            self.say(f"p2p {self.placed(gpu)} {self.placed(peer)} peers:{status}")
        self.pass_time()
        for number, (gpu, peer) in enumerate(peers, 1):
            self.say(
                f"p2p-bandwidth[{number:2d}/{len(peers)}] {self.placed(gpu)} {self.placed(peer)} bidirectional: false "
                f"{rate(self.node, 'one_way_gbps', gpu, peer):.3f} GBps duration: 0.250000 secs"
            )
        return True

    def babel(self) -> bool:
        for gpu in self.gpus:
            if gpu == self.failing:
                print(f"[ERROR ] [{self.clock:f}] Validation failed on a[]. Average error 0.000031")
            self.log(f"\n{'-' * 81}\nGPU Id      Function    MBytes/sec     Max MB/s       Min MB/s       Avg MB/s")
            for kernel, share in STREAM_SHARES.items():
                print(f"{self.ids[gpu]:<12}{kernel:12}" + f"{rate(self.node, 'stream_mbps', gpu) * share:<15.3f}" * 4)
        return True


def rvs(node: Node, argv: list[str]) -> int:
    if "--version" in argv:
        print("1.3.0")
        return 0
    try:
        with open(option(argv, "-c"), encoding="utf-8-sig") as file:
            blocks = re.split(r"(?m)^ *- ", file.read())[1:]
    except OSError:
        return complain("RVS-ERROR [CLI] file is missing.", 255)
    clock, rows = 7200.0, []
    for block in blocks:
        settings = dict(re.findall(r"(\w+): *(\S+)", block))
        run, module = Run(node, settings, clock, option(argv, "-d") == "3"), settings["module"]
        if load_script(node, f"rvs_{module}").get("outcome") == "silent":
            return 0
        run.log(f"Action name :{settings['name']}")
        run.log(f"Module name :{module}")
        start_load(node, f"rvs_{module}")
        verdict = "\x1b[32mPASS" if getattr(run, module)() else "\x1b[31mFAIL"
        rows.append(f"| {settings['name']:32} | {module.upper():14} | {verdict:19}\x1b[0m  |")
        clock = run.clock
    print(f"\n+{'=' * 69}+\n| {'RVS version':32} | {'1.3.0':32} |", *rows, f"+{'-' * 69}+", sep="\n")
    return 0


PROGRAMS = {"opt/rocm/bin/rvs": rvs}


def build(node: Node) -> None:
    model, figures = node.model["name"], node.model["benchmarks"]
    gemms = {"bf16": int(figures["bf16_gflops"] * 0.9), "fp32": 0}
    files: dict[str, dict[str, dict[str, object]]] = {
        "gpup_single": {f"properties-{number}": {} for number in (1, 2)},
        "peqt_single": {f"pcie_act_{number}": {} for number in range(1, 18)},
        "mem": {"action_1": {"exclude": "9 10"}},
        f"{model}/gst_single": {
            f"gst-{kind}": {"data_type": kind, "target_stress": target, "duration": 15000}
            for kind, target in gemms.items()
        },
        f"{model}/iet_stress": {"iet-stress": {"target_power": node.model["power_cap_w"], "duration": 600000}},
        f"{model}/pebb_single": {"h2d": {"duration": 30000}},
        f"{model}/pbqt_single": {"xgmi": {"test_bandwidth": "true", "duration": 30000}},
        f"{model}/babel": {"babel-double": {}},
    }
    for path, actions in files.items():
        lines = ["# Simulated.", "actions:"]
        for name, settings in actions.items():
            keys = {"device": "all", "module": path.rpartition("/")[2].partition("_")[0], **settings}
            lines += [f"- name: {name}", *(f"  {key}: {value}" for key, value in keys.items())]
        node.write(f"{CONFIGS}/{path}.conf", "\n".join(lines))


@fault("tools.installed")
def rvs_missing(node: Node) -> None:
    """RVS is not installed."""
    node.remove("opt/rocm/bin/rvs")


@fault("rvs.iet", subject=FAILING, variables=BURN_IN, model=REQUIRED_MODEL)
def rvs_power_short(node: Node) -> None:
    """One GPU misses its power target. RVS prints one `pass: FALSE` and exits 0."""
    script_load(node, "rvs_iet", outcome="fail")


@fault("rvs.mem", variables=BURN_IN, model=REQUIRED_MODEL)
def rvs_memory_errors(node: Node) -> None:
    """The memory test finds errors, and still prints PASS."""
    script_load(node, "rvs_mem", outcome="fail")


@fault("rvs.gst", "unknown", variables=BURN_IN, model=REQUIRED_MODEL)
def rvs_crash(node: Node) -> None:
    """RVS dies of a segmentation fault in the stress test, without printing FALSE."""
    script_load(node, "rvs_gst", crash=True)


@fault("rvs.gpup", "unknown", variables=BURN_IN, model=REQUIRED_MODEL)
def tools_miss_a_gpu(node: Node) -> None:
    """RVS and the benchmarks report on seven GPUs, although the driver has eight."""
    node.set_knobs("benchmarks", hidden=GPUS[6])
