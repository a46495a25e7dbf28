"""A simple thermal model, with made-up figures. Heat follows power, and a GPU at a limit throttles.

A load takes no real time, so the sensors keep its figures until amd-smi next runs.
In a GPU's state: `resistance` (a factor), `vr_resistance` (a factor), `stuck_mhz`, `prochot` and `never_works`.
Knob of the topic `cooling`: `warmer_c`, for the whole node.
"""

from __future__ import annotations

import contextlib
import fcntl
import math
import os
from collections.abc import Iterator
from typing import Any

from ..catalogue import fault
from ..node import Node
from ..standin import script_load
from .gpu import HOTSPOT_LIMIT_C, HWMON, IDLE_MHZ, OAM_IDS, bound_gpus, set_state, state, table_of
from .hardware import DRIVES
from .nics import address_of
from .pci import DEVICES, GPUS, folder_of

ORDER = 60
LOADED = "sim/loaded.json"
"""How warm the node is, and for each file that a load has changed: its text at rest, and now."""
LOAD_S, SETTLES_IN_S, PHASE_S = 600, 40, 900
FULL_LOAD_RISE_C, RISE_ALONG_THE_LOOP_C, VR_LIMIT_C = 22, 0.8, 115


def build(node: Node) -> None:
    drive = folder_of(node, DRIVES[0])
    owners = [f"{folder_of(node, address_of(rail))}/hwmon" for rail in range(len(GPUS))] + [f"{drive}/nvme/nvme0"]
    for number, owner in enumerate(owners, 1):
        heat, limit = (38, 85) if "nvme" in owner else (55 + number % 4, 110)
        node.write_all(f"{owner}/hwmon{number}", {"temp1_input": heat * 1000, "temp1_crit": limit * 1000})
        node.link(f"sys/class/hwmon/hwmon{number}", f"{owner}/hwmon{number}")


def _at_work(now: dict[str, Any], effort: float, rise_c: float, vr_c: float) -> tuple[float, dict[str, float]]:
    """The share of its full power that a GPU draws, and of the time that each cause holds it back."""
    if now.get("never_works"):
        return 0, {}
    if now.get("stuck_mhz"):
        return effort * 0.4, {}
    room = (HOTSPOT_LIMIT_C - now["hotspot_c"]) / rise_c
    causes = {"socket_thermal": room < effort, "vr_thermal": vr_c * effort > VR_LIMIT_C, "prochot": now.get("prochot")}
    if held := {cause: 0.6 for cause, active in causes.items() if active}:
        return max(min(room, effort * 0.9), 0), held
    return effort, {"ppt": 0.8 * (effort > 0.9)}


def _one_gpu(node: Node, gpu: str, seconds: float, effort: float, warmth: float, warmer_c: float) -> dict[str, int]:
    now = state(node, gpu)
    own, noise = node.random("cooling", gpu, now["generation"]), node.random("noise", gpu, now["counted"]["ticks"])
    rise_c = FULL_LOAD_RISE_C * now.get("resistance", 1) * own.uniform(0.92, 1.08)
    rise_c += RISE_ALONG_THE_LOOP_C * OAM_IDS[GPUS.index(gpu)]
    vr_rise_c = 35 * now.get("vr_resistance", 1)
    coolant = {**now, "hotspot_c": now["hotspot_c"] + warmer_c}
    share, throttled = _at_work(coolant, effort, rise_c, now["memory_c"] + vr_rise_c)
    power_w = now["idle_power_w"] + (now["power_cap_w"] - now["idle_power_w"]) * share * noise.uniform(0.97, 1)
    clock_mhz = (2400 - 300 * effort) * (share / effort) ** 0.8 * own.uniform(0.97, 1.03) if share else IDLE_MHZ
    grown = {"energy": power_w * 2**16, "ticks": 1000, **{cause: 1000 * part for cause, part in throttled.items()}}
    now["counted"] = {name: count + round(seconds * grown.get(name, 0)) for name, count in now["counted"].items()}
    node.write_json(f"sim/gpus/{gpu}.json", now)
    heat = warmth * (share / effort if effort else 1)
    hotspot_c = min(coolant["hotspot_c"] + rise_c * heat, HOTSPOT_LIMIT_C)
    if node.exists(f"{DEVICES}/{gpu}/gpu_metrics"):
        node.write(f"{DEVICES}/{gpu}/gpu_metrics", table_of(now, min(vr_rise_c * heat, VR_LIMIT_C - now["memory_c"])))
    return {
        f"{HWMON}/temp2_input": round(hotspot_c + noise.uniform(0, 1.4)) * 1000,
        f"{HWMON}/temp3_input": round(now["memory_c"] + warmer_c + 0.8 * rise_c * heat + noise.uniform(0, 1)) * 1000,
        f"{HWMON}/power1_input": round(power_w) * 10**6,
        f"{HWMON}/freq1_input": round(now.get("stuck_mhz") or clock_mhz * noise.uniform(0.99, 1.01)) * 10**6,
        "gpu_busy_percent": 100 * bool(share),
        "mem_busy_percent": round(50 * share),
    }


@contextlib.contextmanager
def _in_turn(node: Node) -> Iterator[None]:
    """Some tools start a load on each GPU at once. One would take another's figures for those at rest."""
    folder = os.open(node.path("sim"), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def pass_time(node: Node, seconds: float = LOAD_S, working: bool = True) -> None:
    """Under load, or in a rest. A load has heavier and lighter phases."""
    with _in_turn(node):
        _move_on(node, seconds, working)


def _move_on(node: Node, seconds: float, working: bool) -> None:
    loaded = {"warmth": 0, "seconds": 0, "files": {}, **node.read_json(LOADED)}
    effort = (1, 0.75, 0.95, 0.6)[int(loaded["seconds"] // PHASE_S) % 4] if working else 0
    loaded["warmth"] += (effort - loaded["warmth"]) * (1 - math.exp(-seconds / SETTLES_IN_S))
    loaded["seconds"] += seconds
    warmer_c = node.knobs("cooling").get("warmer_c", 0)
    for gpu in bound_gpus(node):
        for name, value in _one_gpu(node, gpu, seconds, effort, loaded["warmth"], warmer_c).items():
            path = f"{DEVICES}/{gpu}/{name}"
            if os.path.isfile(node.path(path)):
                at_rest = loaded["files"][path][0] if path in loaded["files"] else node.read(path)
                loaded["files"][path] = at_rest, str(value)
                node.write(path, value)
    node.write_json(LOADED, loaded)


def cool_down(node: Node) -> None:
    """What someone else has written since the load stays."""
    with contextlib.suppress(OSError), _in_turn(node):
        for path, (at_rest, loaded) in node.read_json(LOADED).get("files", {}).items():
            if os.path.isfile(node.path(path)) and node.read(path) == loaded:
                node.write(path, at_rest)
        node.remove(LOADED)


on_shutdown = cool_down


@fault("gpu.throttling", subject=GPUS[3])
def bad_cold_plate(node: Node) -> None:
    """One GPU's cold plate is badly seated. It is cool at rest, and under load reaches its limit and throttles."""
    set_state(node, GPUS[3], resistance=3)


@fault("gpu.thermal", "warn", subject=GPUS[5])
def poor_cold_plate(node: Node) -> None:
    """Under load one GPU runs about 20 C hotter than its peers, and stays within its limits."""
    set_state(node, GPUS[5], resistance=2)


@fault("gpu.throttling", subject=GPUS[6])
def hot_vr(node: Node) -> None:
    """One GPU's voltage regulators overheat under load."""
    set_state(node, GPUS[6], vr_resistance=2.4)


@fault("gpu.throttling", subject="power")
def prochot_asserted(node: Node) -> None:
    """The board slows all eight GPUs down under load, as after the loss of a power supply."""
    for gpu in GPUS:
        set_state(node, gpu, prochot=True)


@fault("gpu.thermal", "warn", subject="coolant")
def warm_rack(node: Node) -> None:
    """The coolant is 11 C warmer than elsewhere. Give it to one node, or to every node of a rack."""
    node.set_knobs("cooling", warmer_c=11)


@fault("gpu.throttling", subject="coolant")
def coolant_flow_low(node: Node) -> None:
    """So little coolant flows that all eight GPUs throttle under load."""
    node.set_knobs("cooling", warmer_c=35)


@fault("gpu.thermal", "warn", subject=GPUS[2])
def stuck_clock(node: Node) -> None:
    """One GPU's graphics clock stays at 1200 MHz under load."""
    set_state(node, GPUS[2], stuck_mhz=1200)


@fault("agfhc.all_lvl5", "unknown", subject=GPUS[4])
def idle_gpu(node: Node) -> None:
    """One GPU does no work in any test, and the tools do not notice."""
    set_state(node, GPUS[4], never_works=True)


@fault("gpu.throttling", "pass")
def ppt_throttling(node: Node) -> None:
    """The power limit holds every GPU back under load, as on any healthy node. Here the driver also logs it."""
    line = "amdgpu: WARN: GPU is throttled, expect performance decrease. PPT."
    script_load(node, "*", log=[f"amdgpu {gpu}: {line}" for gpu in GPUS])
