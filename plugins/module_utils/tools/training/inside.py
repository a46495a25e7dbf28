"""Runs where MaxText is installed, in the container or the environment. It is sent as text, and stands alone.

The first process only keeps the second, which trains, and ends it when its own input is closed. That happens however
the process that started it dies, even with a container engine between them.
"""

from __future__ import annotations

import ctypes
import importlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType
from typing import Any

START = "import sys; exec(sys.argv[1])"
SAYS = "acceptance-says: "
CHECKOUT = "/workspace/maxtext/src"
LIBRARIES = "/usr/local/lib:/opt/rocm/lib"
METRICS, MAX_METRICS_BYTES = "metrics.json", 1 << 20
PR_SET_PDEATHSIG = 1


def _say(**facts: object) -> None:
    os.write(1, f"{SAYS}{json.dumps(facts)}\n".encode())


def _keep(order: dict[str, Any]) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # MaxText takes M_NAME for its option NAME, and a token would be of no use.
    env = {name: value for name, value in os.environ.items() if not name.startswith(("M_", "HF_TOKEN"))}
    if order["in_container"]:
        env["LD_LIBRARY_PATH"] = f"{LIBRARIES}:{env.get('LD_LIBRARY_PATH', '')}".rstrip(":")
    command = [sys.executable, "-uc", START, *sys.argv[1:], "train"]
    with tempfile.TemporaryDirectory(prefix="instinct-acceptance-") as folder:
        trainer = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, env=env, cwd=folder)
        try:
            while trainer.poll() is None and not select.select([0], [], [], 0.2)[0]:
                pass
        finally:
            trainer.kill()
            status = trainer.wait()
    return status if status >= 0 else 128 - status


def _show_life(period_s: float) -> None:
    """Also keeps the metrics file from growing. MaxText opens it anew for each step."""
    while True:
        _say()
        if os.path.isfile(METRICS) and os.path.getsize(METRICS) > MAX_METRICS_BYTES:
            os.link(METRICS, f"first-{METRICS}")
            os.symlink(os.devnull, "nowhere")
            os.replace("nowhere", METRICS)
        time.sleep(period_s)


def _first_losses(count: int) -> list[float]:
    """The log rounds them to three decimals."""
    with open(METRICS if os.path.isfile(METRICS) else f"first-{METRICS}") as file:
        return [json.loads(line)["learning/loss"] for line, _step in zip(file, range(count))]


def _gemm_tflops(jax: ModuleType, seconds: float) -> float:
    """In a step every node waits for the slowest, so only work with no traffic shows which one that is."""
    size, repeats = (256, 4) if jax.default_backend() == "cpu" else (8192, 32)
    matrix = (jax.random.normal(jax.random.key(0), (size, size)) / size**0.5).astype("bfloat16")
    multiply = jax.jit(lambda first: jax.lax.fori_loop(0, repeats, lambda _n, product: product @ first, first))
    copies = [jax.device_put(matrix, device) for device in jax.local_devices()]
    jax.block_until_ready([multiply(own) for own in copies])

    def rate(own: object) -> float:
        started, calls = time.monotonic(), 0
        while not calls or time.monotonic() - started < seconds:
            multiply(own).block_until_ready()
            calls += 1
        return calls * repeats * 2 * size**3 / (time.monotonic() - started) / 1e12

    with ThreadPoolExecutor(len(copies)) as pool:
        return min(pool.map(rate, copies))


def _train(order: dict[str, Any]) -> int:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    threading.Thread(target=_show_life, args=[order["pulse_s"]], daemon=True).start()
    sys.path[:0] = [CHECKOUT] * order["in_container"]
    jax, app = importlib.import_module("jax"), importlib.import_module("absl.app")
    train = importlib.import_module("maxtext.trainers.pre_train.train")
    if order["nodes"] > 1:  # Left to detect a cluster, JAX would give a process of mpirun or srun just one GPU.
        waiting = {"cluster_detection_method": "deactivate", "initialization_timeout": order["meet_s"]}
        jax.distributed.initialize(order["coordinator"], order["nodes"], order["rank"], **waiting)
    maxtext, device = sys.modules["maxtext"], jax.local_devices()[0]
    versions = f"MaxText {getattr(maxtext, '__version__', 'unnumbered')}, JAX {jax.__version__}"
    _say(versions=versions, platform=device.platform, devices=jax.local_device_count(), all_devices=jax.device_count())

    def main(argv: list[str]) -> None:
        train.main(argv)
        try:
            _say(first_losses=_first_losses(order["exact_steps"]))
            if order["nodes"] > 1:
                _say(gemm_tflops=_gemm_tflops(jax, order["gemm_s"]))
        except Exception as error:  # The training is over, and must not fail for a figure of ours.
            _say(not_measured=repr(error)[:300])

    options = {**order["maxtext"], "base_output_directory": os.getcwd(), "metrics_file": os.path.abspath(METRICS)}
    defaults = os.path.join(maxtext.__path__[0], "configs", "base.yml")
    app.run(main, argv=[train.__file__, defaults, *(f"{name}={value}" for name, value in options.items())])
    return 0


if __name__ == "__main__":
    raise SystemExit((_train if sys.argv[3:] else _keep)(json.loads(sys.argv[2])))
