"""Reading the sensors, keeping the samples, and reducing them."""

import csv
import os
import struct
import threading
import time

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base import patience
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine, Unreadable
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.amd_smi import accumulators
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.cper import CperFollower, parse_listing
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.gpu_metrics import parse_load_figures
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs import sampler, watcher
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs.curves import curves_csv
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs.samples import (
    SAMPLES_FILE,
    Sample,
    hottest_now,
    parse_samples,
    read_samples,
)
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs.sensor_summary import accumulated, summary_of
from hypothesis import given
from hypothesis import strategies as st

from extensions.simulator.subjects.cper import FATAL, add_record
from extensions.simulator.subjects.gpu import HWMON, metrics_table, set_state
from extensions.simulator.subjects.pci import DEVICES, GPUS

NAMES = ("energy", "ticks", "prochot", "ppt", "socket_thermal", "vr_thermal", "hbm_thermal")
U32 = st.integers(0, 2**32 - 2)
HEADER = "timestamp            gpu_id  severity             file_name         list of afids\n"


@given(st.sampled_from([7, 8, 9]), st.lists(U32, min_size=7, max_size=7), st.integers(0, 200))
def test_each_known_table_gives_back_its_accumulators(revision, counts, vr_c):
    table = metrics_table(revision, 16, 38, ["U"] * 8, counts, vr_c)
    assert parse_load_figures(table) == {**dict(zip(NAMES, counts)), "vr_c": vr_c}


def test_the_figures_lie_where_the_kernels_header_puts_them():
    head = struct.pack("<HBB6HQQQ6I", 3872, 1, 8, 70, 60, 55, 1400, 100, 50, 0, 9, 0, 1000, 1, 800, 2, 3, 2**32 - 1)
    counts = {"ticks": 1000, "prochot": 1, "ppt": 800, "socket_thermal": 2, "vr_thermal": 3}
    assert parse_load_figures(head) == {"vr_c": 55, "energy": 9, **counts}
    assert parse_load_figures(head[:3] + b"\x0a" + head[4:]) == parse_load_figures(head[:50]) == {}


@given(st.sampled_from([b"", b"\0\0\1\7", b"\0\0\1\x09", b"\0\0\1\x09\2\0\0\0"]), st.binary(max_size=80))
def test_no_table_raises(head, rest):
    assert all(value >= 0 for value in parse_load_figures(head + rest).values())


def test_amd_smis_own_example_is_read(samples):
    lines = (samples / "node/amd-smi/metric-throttle-rocm6.3.txt").read_text().split("GPU: 1")[0].splitlines()
    section = dict(line.strip().lower().split(": ") for line in lines if "ACCUMULAT" in line)
    assert accumulators({"throttle": section}) == dict(zip(NAMES[1:], (3808991, 0, 585613, 2190, 0, 0)))


@given(U32, U32, st.lists(st.tuples(st.integers(0, 10**8), st.floats(0, 1)), min_size=1, max_size=50))
def test_growth_survives_any_number_of_wraps(ticks, throttled, steps):
    readings = [{"ticks": ticks, "prochot": throttled}]
    for passed, share in steps:
        last = readings[-1]
        readings.append({"ticks": last["ticks"] + passed, "prochot": last["prochot"] + int(passed * share)})
    wrapped = [{name: count % 2**32 for name, count in reading.items()} for reading in readings]
    assert accumulated(wrapped) == {name: readings[-1][name] - readings[0][name] for name in readings[0]}


def test_a_reset_is_not_taken_for_a_wrap():
    readings = [{"ticks": ticks, "prochot": held} for ticks, held in ((9000, 700), (9500, 750), (200, 0), (700, 10))]
    assert accumulated(readings) == {"ticks": 1200, "prochot": 60}


@given(st.lists(st.tuples(st.integers(30, 120), st.integers(100, 2400)), min_size=1, max_size=400), st.booleans())
def test_the_curves_lose_no_peak_and_no_dip(figures, crashed):
    samples = [
        Sample(5 * number, False, {"gpu": {"hotspot_c": heat, "gfx_mhz": clock, "gfx_percent": 100}}, {})
        for number, (heat, clock) in enumerate(figures)
    ]
    rows = list(csv.DictReader(curves_csv(samples, crashed).splitlines()))
    heats, clocks = zip(*figures)
    assert (
        max(int(row["gpu hotspot_c"]) for row in rows)
        == max(heats)
        == summary_of(samples, 0)["gpus"]["gpu"]["peak"]["hotspot_c"]
    )
    assert (min(int(row["gpu gfx_low_mhz"]) for row in rows), max(int(row["gpu gfx_mhz"]) for row in rows)) == (
        min(clocks),
        max(clocks),
    )
    assert len(rows) <= 12 + 36 * crashed
    assert not crashed or [int(row["gpu hotspot_c"]) for row in rows[-36:]] == list(heats[-36:])


@given(st.lists(st.binary(max_size=40) | st.sampled_from([b"[1,false,[],{}]", b'[1,0,{"a":7},{}]', b"[" * 9999])))
def test_a_damaged_line_costs_only_itself(junk):
    assert [it.gpus for it in parse_samples([*junk, b'[5,false,{"a":[70]},{}]'])][-1:] == [{"a": {"hotspot_c": 70}}]


@given(st.lists(st.tuples(st.integers(0, 63), st.lists(st.integers(1, 99), max_size=4)), max_size=5))
def test_a_listing_of_cper_records_gives_each_row(records):
    rows = (
        f"2026/06/27 10:45:13  {gpu:<7} FATAL  fatal-1.cper      {' '.join(map(str, afids))}\n"
        for gpu, afids in records
    )
    assert [(row.gpu_index, row.afids) for row in parse_listing(HEADER + "".join(rows))] == records


@pytest.mark.parametrize("output", ["", '{"error": "not supported"}', HEADER + "fatal-1.cper"])
def test_a_listing_that_is_not_understood_is_not_an_empty_one(output):
    with pytest.raises(Unreadable):
        parse_listing(output)


@pytest.fixture
def machine(node):
    (node / "step").mkdir()
    return Machine(node.root)


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_samples_reach_the_disk_by_themselves_and_start_no_program(node, machine, monkeypatch):
    monkeypatch.setattr(sampler, "INTERVAL_S", 0.01)
    threads = threading.active_count()
    with sampler.Sampler(machine, "/step", GPUS, 60):
        node.write(f"{DEVICES}/{GPUS[4]}/{HWMON}/temp2_input", 93500)
        until(lambda: hottest_now(machine, "/step") == {"gpu": GPUS[4], "hotspot_c": 93})
    summary = summary_of(read_samples(machine, "/step"), 0)
    assert summary["gpus"][GPUS[0]]["limit"] == {"hotspot_c": 100, "memory_c": 105, "power_w": 1400}
    assert (len(summary["others"]), summary["others"]["nvme0"]) == (9, {"peak_c": 38, "limit_c": 85})
    assert (node.calls(), threading.active_count()) == ([], threads)


def test_a_gpu_that_stops_answering_holds_up_neither_the_samples_nor_the_watch(node, machine, monkeypatch):
    watch, table = watcher.Watch(machine, 60), node / f"{DEVICES}/{GPUS[2]}/gpu_metrics"
    monkeypatch.setattr(patience, "PATIENCE_S", 1)
    content = table.read_bytes()
    table.unlink()
    os.mkfifo(table)
    taker = sampler.Sampler(machine, "/step", GPUS, 60)
    taker.sample()
    watch.look()
    taker.sample()
    assert [[at for at, it in sample.gpus.items() if it is None] for sample in read_samples(machine, "/step")] == [
        [GPUS[2]]
    ] * 2
    with table.open("wb"):
        table.unlink()
        table.write_bytes(content)
    until(lambda: taker.sample() or read_samples(machine, "/step")[-1].gpus[GPUS[2]])


def test_amd_smi_is_asked_at_the_ends_of_a_load_when_the_table_is_new_to_us(node, machine):
    node.set_knobs("amd-smi", metrics_revision=10)
    set_state(node, GPUS[1], metrics_revision=10)
    with sampler.Sampler(machine, "/step", GPUS, 60) as taker:
        taker.sample()
        taker.end_load()
    assert [sample.gpus[GPUS[1]].get("ticks") for sample in read_samples(machine, "/step")] == [2207431, None, 2207431]


def test_a_sample_that_cannot_be_written_is_reported_and_still_counts(node, machine):
    (node / f"step/{SAMPLES_FILE}").mkdir()
    with sampler.Sampler(machine, "/step", GPUS, 60) as taker:
        assert "could not be written" in taker.problem
    assert taker.samples()[0].gpus[GPUS[0]]["hotspot_limit_c"] == 100


def test_the_last_listings_file_does_not_pass_for_a_record_that_amd_smi_failed_to_write(node, machine):
    add_record(node, GPUS[5], FATAL, 9)
    follower = CperFollower(machine, 60)
    follower.begin()
    row = "2026/06/27 10:45:13  0  FATAL  fatal-1.cper  30"
    node.write("opt/rocm/bin/amd-smi", f"#!/bin/sh\necho '{HEADER}{row}'", 0o755)
    with pytest.raises(Unreadable, match="No such file"):
        follower.new_records()


def test_a_cper_record_stays_new_until_the_watch_could_write_it(node, machine):
    def full(_file):
        raise OSError("No space left on device")

    watch = watcher.Watch(machine, 60, full, CperFollower(machine, 60))
    add_record(node, GPUS[5], FATAL, 30)
    watch.finish()
    assert [record["afids"] for record in CperFollower(machine, 60).new_records()] == [[30]]


def test_a_flood_of_cper_records_from_one_gpu_does_not_hide_anothers(node, machine):
    follower = CperFollower(machine, 60)
    follower.begin()
    for gpu in [GPUS[0]] * 20 + [GPUS[7]]:
        add_record(node, gpu, FATAL, 30)
    assert [record["gpu"] for record in follower.new_records()][:3] == [GPUS[0], GPUS[7], GPUS[0]]
