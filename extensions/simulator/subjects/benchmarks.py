"""rocblas-bench and BabelStream, and how every benchmark stand-in arrives at its figures, which are made up.

Knobs of the topic `benchmarks`: `speed` ({PCI address: factor}), `links` ({"SOURCE>DESTINATION": factor}),
`corrupts` (a PCI address) and `hidden` (a PCI address that the tools do not see).
"""

from __future__ import annotations

from ..catalogue import fault
from ..node import Node
from ..standin import complain, load_script, option, run_load, script_load
from .gpu import hip_order
from .pci import GPUS

REQUIRED_MODEL = "mi300x"
PERFORMANCE = {"acceptance_stages": "prerequisites,health,performance"}
STREAM_SHARES = {"Copy": 1.0, "Mul": 0.97, "Add": 0.935, "Triad": 0.93, "Dot": 0.9}


def visible_gpus(node: Node) -> list[str]:
    return [gpu for gpu in hip_order(node) if gpu != node.knobs("benchmarks").get("hidden")]


def rate(node: Node, name: str, gpu: str = "", peer: str = "") -> float:
    """The model's figure, a little different for each GPU and pair, and scaled by the knobs."""
    knobs = node.knobs("benchmarks")
    factor = knobs.get("links", {}).get(f"{gpu}>{peer}", 1) if peer else knobs.get("speed", {}).get(gpu, 1)
    return float(node.model["benchmarks"][name] * factor * node.random(name, gpu, peer).uniform(0.996, 1.004))


def start_load(node: Node, name: str) -> bool:
    """False where the program is scripted to say nothing and exit 0, with the outcome `silent`."""
    run_load(node, name)
    return load_script(node, name).get("outcome") != "silent"


def chosen_gpu(node: Node, argv: list[str]) -> str:
    gpus, index = visible_gpus(node), int(option(argv, "--device", default="0"))
    return gpus[index] if index < len(gpus) else ""


def rocblas_bench(node: Node, argv: list[str]) -> int:
    if not (gpu := chosen_gpu(node, argv)):
        return complain("Invalid Device ID", 255)
    if not start_load(node, argv[0]):
        return 0
    gemm = {"": "fp32", "h": "bf16", "i8_r": "int8"}[option(argv, "--a_type")]
    m, n, k = (int(option(argv, f"-{name}")) for name in "mnk")
    gflops, batch = rate(node, f"{gemm}_gflops", gpu), int(option(argv, "--batch_count", default="1"))
    columns: dict[str, object] = {"transA": "N", "transB": "T", "M": m, "N": n, "K": k}
    for name in ("alpha", "lda", "stride_a", "beta", "ldb", "stride_b", "ldc", "stride_c", "batch_count"):
        if value := option(argv, f"--{name}"):
            columns[name] = value
    columns.update({"rocblas-Gflops": f" {gflops:g}", "us": f" {2e-3 * m * n * k * batch / gflops:g}"})
    print("rocBLAS info: maximum library size per device is 0.6 GB.")
    print(",".join(columns), ",".join(map(str, columns.values())), sep="\n")
    return 0


def hip_stream(node: Node, argv: list[str]) -> int:
    if "--help" in argv:
        print(f"\nUsage: {argv[0]} [OPTIONS]")
        return 0
    if not (gpu := chosen_gpu(node, argv)):
        return complain("Invalid device index", 134)
    if not start_load(node, argv[0]):
        return 0
    print(f"BabelStream\nVersion: 5.0\nImplementation: HIP\nRunning kernels {option(argv, '-n')} times")
    print(f"Precision: double\nUsing HIP device AMD Instinct {node.model['name']}")
    print("Init: 0.500000 s (=12884.901888 MBytes/sec)\nRead: 0.100000 s (=64424.509440 MBytes/sec)", flush=True)
    if node.knobs("benchmarks").get("corrupts") == gpu:
        complain("Validation failed on b[]. Average error 3.1e-07")
    print(f"{'Function':12}{'MBytes/sec':12}{'Min (sec)':12}{'Max':12}{'Average':12}")
    for kernel, share in STREAM_SHARES.items():
        mbps = rate(node, "stream_mbps", gpu) * share
        seconds = (3 if kernel in ("Add", "Triad") else 2) * 8e-6 * int(option(argv, "-s")) / mbps
        print(f"{kernel:12}{mbps:<12.3f}{seconds:<12.5f}{seconds * 1.06:<12.5f}{seconds * 1.02:<12.5f}")
    return 0


PROGRAMS = {"opt/rocm/bin/rocblas-bench": rocblas_bench, "usr/local/bin/hip-stream": hip_stream}


@fault("rocblas.fp32", subject=GPUS[2], variables=PERFORMANCE, model=REQUIRED_MODEL)
def gpu_slow(node: Node) -> None:
    """One GPU computes and streams at 80 % of the others' rate."""
    node.set_knobs("benchmarks", speed={GPUS[2]: 0.8})


@fault("rocblas.fp32", "unknown", variables=PERFORMANCE, model=REQUIRED_MODEL)
def rocblas_crash(node: Node) -> None:
    """rocblas-bench dies of a segmentation fault."""
    script_load(node, "rocblas-bench", crash=True)


@fault("babelstream.bandwidth", subject=GPUS[5], variables=PERFORMANCE, model=REQUIRED_MODEL)
def babelstream_wrong_values(node: Node) -> None:
    """BabelStream's validation fails on one GPU, and it exits 0."""
    node.set_knobs("benchmarks", corrupts=GPUS[5])
