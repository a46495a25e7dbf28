"""Answers the product's module calls from the model, in microseconds where the simulator would take a second."""

import copy
import functools
import tempfile
import time

from extensions.simulator.fleet import write_node
from tests.simulation.truth import ALL_REDUCE, BURN_IN, SLOTS, STRICT_LIMIT, USUAL_LIMIT, moment
from tests.support import facts_of

GPU_KEYS = ("device_id", "driver", "counters", "ecc_blocks", "ecc_block_state", "bad_pages", "vbios")
MACHINE_CHECK = "EDAC MC1: 1 UE on mc#1csrow#0channel#7"
QUIET_LOG = {"sources": ["dmesg"], "gap": "", "entries": []}


@functools.cache
def _healthy_gpu():
    with tempfile.TemporaryDirectory() as folder:
        gpu = facts_of(write_node(f"{folder}/node"))["gpus"][SLOTS[0]]
    return {**{key: gpu[key] for key in GPU_KEYS}, "hops": gpu["hops"][:2]}


def _gpu(server, gpu, slot):
    facts = _healthy_gpu()
    hops = [{**facts["hops"][0], "address": slot, "width": 8 if gpu.narrow_link else 16}, facts["hops"][1]]
    from_bus = {
        "device_id": facts["device_id"],
        "driver": "amdgpu",
        "serial": gpu.serial,
        "unique_id": None,
        "oam_id": len(SLOTS) - 1 - SLOTS.index(slot),
        "hops": hops,
    }
    if server.tools_broken:
        return from_bus
    counters = {**facts["counters"], "ecc_uncorrectable": gpu.ecc_errors}
    return {**facts, **from_bus, "counters": counters, "power_cap_w": server.power_cap}


def inventory(server):
    logged = {"severity": "fault", "category": "host_memory", "address": "", "driver": False, "unit": "events"}
    entries = [{**logged, "count": server.machine_checks, "message": MACHINE_CHECK, "line": MACHINE_CHECK}]
    dmi = {"product_serial": server.serial, "board_serial": f"B{server.serial}", "bios_version": f"1.{server.bios}"}
    dmi |= {"sys_vendor": None, "product_name": None}
    return {
        "gpus": {slot: _gpu(server, gpu, slot) for slot, gpu in zip(SLOTS, server.gpus)},
        "host": {
            "dmi": dmi,
            "boot_id": str(server.boot),
            "cmdline": "pci=realloc=off",
            "memory_kib": (3 << 30) - (server.dimm_missing << 28),
        },
        "driver": {"loaded": True, "version": "6.16", "kfd": True},
        "kernel_log": {**QUIET_LOG, "entries": entries if server.machine_checks else []},
        "jobs": [{"id": it["id"], "running": False, "owner": it["owner"]} for it in server.jobs if not it["collected"]],
        "job_ids": [job["id"] for job in server.jobs],
        "copy_ids": [it["id"] for it in server.copies],
        "simulated": True,
        "privileged": True,
        "driver_loaded_now": False,
        "unreadable": {},
    }


def _snapshot(server):
    counters = {slot: {"ecc_uncorrectable": gpu.ecc_errors} for slot, gpu in zip(SLOTS, server.gpus)}
    for counts in counters.values():
        counts.update(dict.fromkeys(("ecc_deferred", "xgmi_uncorrectable", "xgmi_deferred", "bad_pages"), 0))
        counts.update(dict.fromkeys(("aer_fatal", "aer_nonfatal", "pcie_fatal_status"), 0))
    return {"counters": counters, "memory_counted": list(SLOTS), "unreadable": {}}


def _burn_in(truth, server):
    """As the real tool, it blames a GPU by a number of its own."""
    faults = []
    for gpu in server.gpus:
        if gpu.fails_burn_in:
            fellows = tuple(other for other in server.gpus if other is not gpu)
            faults.append(truth.saw(BURN_IN, gpu, moment(), server, fellows=fellows))
    tests = [{"test": "hbm", "state": "failed", "subjects": ["GPU-01"]}] * bool(faults)
    for gpu in (gpu for gpu in server.gpus if gpu.errs_under_load):
        gpu.ecc_errors += 1
        faults.append(truth.saw(BURN_IN, gpu, moment(), server))
    console = {
        "elapsed_s": 60,
        "rows": [],
        "gpus": len(SLOTS),
        "product": None,
        "checks": {},
        "executed": 1,
        "failed": len(tests),
    }
    outcome = {"outcome": "failed", "problems": ["hbm failed"]} if tests else {"outcome": "passed", "problems": []}
    return {**outcome, "console": console, "tests": tests, "totals": None}, faults


def _all_reduce(truth, server, limit):
    faults = []
    if server.last_figure[0] != server.busbw:
        server.last_figure = server.busbw, truth.run
    if server.busbw < STRICT_LIMIT:  # A stricter limit may be held against this result later.
        about = {"setup": server.setup, "only_if_strict": USUAL_LIMIT <= server.busbw < STRICT_LIMIT}
        event = server.setup, server.busbw, about["only_if_strict"] and limit
        faults.append(truth.saw(ALL_REDUCE, server, event, server, unbroken_since=server.last_figure[1], **about))
        faults[0].excused |= server.busbw >= limit
    row = {
        "size_bytes": 8 << 30,
        "cycle": 0,
        "type": "float",
        "redop": "sum",
        "in_place": {"busbw_gbps": server.busbw, "algbw_gbps": server.busbw, "time_us": 1},
        "out_of_place": None,
    }
    figures = {"rows": [row], "label": "", "collective": "all_reduce", "nodes": 1, "rank_count": 2, "wrong_values": 0}
    return {"outcome": "passed", "problems": [], **figures}, faults


def start_job(truth, server, request):
    """It has ended by the time that anyone looks."""
    job_id, steps, faults = f"{len(server.jobs) + 1:05d}-{moment():x}", [], {}
    for position, step in enumerate(request["steps"]):
        steps.append({**step, "id": f"{job_id}.{position:02d}", "state": "pending", "started_at": None})
        if any(fault.check == BURN_IN for found in faults.values() for fault in found):
            continue
        before, limits = _snapshot(server), step["rule"]["limits"]
        result, found = (
            _burn_in(truth, server)
            if step["check"] == BURN_IN
            else _all_reduce(truth, server, limits["min_busbw_gbps"])
        )
        watch = {"before": before, "after": _snapshot(server), "kernel_log": QUIET_LOG}
        steps[-1].update(state="done", result={**result, "watch": watch, "ended_at": time.time()})
        faults[steps[-1]["id"]] = found
        truth.tested(server, step["check"], not found or found[0].only_if_strict)
    about = {"state": "finished", "reason": "", "now": 0, "created_at": 0, "collected": False, "faults": faults}
    server.jobs.append(
        {
            "id": job_id,
            "owner": request["owner"],
            "context": request["context"],
            "steps": steps,
            "hottest": None,
            **about,
        }
    )
    return job_id


def job_status(truth, server, job, request):
    status = copy.deepcopy({key: value for key, value in job.items() if key != "faults"})
    for step in status["steps"]:
        if not request.get("results", True) or step["id"] in request.get("known", []):
            step.pop("result", None)
        else:
            truth.shown(job["faults"].get(step["id"], []), server)
    return status


def keep_or_fetch(server, request):
    after_job = max((int(job["id"][:5]) for job in server.jobs if job["collected"]), default=0)
    for copy_id, content in (packed.split(":") for packed in request.get("keep", [])):
        if copy_id not in [it["id"] for it in server.copies]:
            server.copies.append({"id": copy_id, "content": content, "after_job": after_job})
    return {"copies": [it for it in server.copies if it["id"] in request.get("fetch", [])]}
