import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from extensions.simulator.catalogue import plant
from extensions.simulator.fleet import write_node
from extensions.simulator.standin import script_load
from extensions.simulator.subjects.gpu import swap_gpu
from extensions.simulator.subjects.pci import DEVICES, GPUS, real_lspci, remove_device
from extensions.simulator.subjects.thermal import LOAD_S, LOADED, pass_time

AMD_SMI, AGFHC = "opt/rocm/bin/amd-smi", "opt/amd/agfhc/agfhc"
ALL_REDUCE = "opt/rccl-tests/build/all_reduce_perf"


@pytest.fixture
def node(tmp_path):
    return write_node(tmp_path / "node")


def run(node, program, *arguments):
    return subprocess.run([node / program, *map(str, arguments)], capture_output=True, text=True)


def amd_smi(node, command):
    return json.loads(run(node, AMD_SMI, command, "--json").stdout)


@pytest.mark.skipif(not real_lspci(), reason="lspci is not installed")
def test_real_lspci_decodes_the_tree(node):
    plant(node, "pcie_slow_bridge", "pcie_fatal_status")
    paths = [line.split()[0] for line in run(node, "usr/bin/lspci", "-PP", "-d", "1002:75a3").stdout.splitlines()]
    assert len(paths) == 8
    assert paths[0] == "00:01.1/01:00.0/02:00.0/03:00.0/04:00.0/05:00.0"
    gpu, slow, fatal = (run(node, "usr/bin/lspci", "-vv", "-s", f"{bus}:00.0").stdout for bus in ("05", "01", "72"))
    assert re.search(r"LnkSta:\s+Speed 32GT/s.*Width x16", gpu)
    assert re.search(r"Region 0: Memory at \w{12} \(64-bit, prefetchable\)", gpu)
    assert re.search(r"DevSta:.* FatalErr-", gpu)
    assert "Speed 16GT/s (downgraded), Width x8 (downgraded)" in slow
    assert re.search(r"ACSCtl:\s+SrcValid-", slow)
    assert re.search(r"DevSta:.* FatalErr\+", fatal)


def test_amd_smi_follows_the_files(node):
    remove_device(node, GPUS[0])
    node.remove(f"{DEVICES}/{GPUS[1]}/driver")
    node.write(f"{DEVICES}/{GPUS[2]}/serial_number", "edited")
    assert [(entry["gpu"], entry["bdf"]) for entry in amd_smi(node, "list")] == list(enumerate(GPUS[2:]))
    assert amd_smi(node, "static")["gpu_data"][0]["board"]["product_serial"] == "edited"
    assert node.calls("amd-smi") == [["amd-smi", "list", "--json"], ["amd-smi", "static", "--json"]]


def test_after_a_reboot_the_blacklisted_driver_needs_modprobe(node):
    plant(node, "driver_not_loaded_at_boot")
    boot_id, serial = node.read("proc/sys/kernel/random/boot_id"), swap_gpu(node, GPUS[0])
    node.log("from the last boot")
    run(node, "usr/sbin/reboot")
    assert node.read("proc/sys/kernel/random/boot_id") != boot_id
    assert "from the last boot" not in node.read("sim/kernel.log")
    assert not node.exists(f"{DEVICES}/{GPUS[0]}/serial_number")
    assert run(node, AMD_SMI, "list", "--json").returncode == 255
    assert run(node, "usr/sbin/modprobe", "amdgpu").returncode == 0
    assert amd_smi(node, "static")["gpu_data"][0]["board"]["product_serial"] == serial


def test_the_journal_resumes_at_a_cursor_and_dmesg_forgets(node):
    cursor = run(node, "usr/bin/journalctl", "--show-cursor").stdout.splitlines()[-1].removeprefix("-- cursor: ")
    node.log("one", "two", "three")
    node.set_knobs("kernel_log", ring_lines=2)
    after = run(node, "usr/bin/journalctl", f"--after-cursor={cursor}").stdout.splitlines()
    assert [line.partition(" node01 kernel: ")[2] for line in after] == ["one", "two", "three"]
    assert run(node, "usr/bin/journalctl", f"--cursor={cursor}").stdout.splitlines()[1:] == after
    assert re.fullmatch(r"<6>\[ +[\d.]+\] two\n<6>\[ +[\d.]+\] three\n", run(node, "usr/bin/dmesg", "-r").stdout)


@pytest.mark.parametrize(
    ("selection", "listed"),
    [
        ("-r all_lvl5", "02:08:47"),
        ("-r hbm_lvl5:i=2", "03:59:40"),
        ("-r gfx_lvl4", "00:58:09"),
        ("-r pcie_lvl3", "00:27:54"),
        ("-r pcie_lvl2", "00:10:50"),
        ("-r xgmi_lvl1", "00:05:09"),
        ("-t minihpl:d=120m", "02:00:00"),
    ],
)
def test_agfhc_lists_the_published_times(node, tmp_path, selection, listed):
    done = run(node, AGFHC, *selection.split(), "-o", tmp_path / "out", "--simple-output")
    (results,) = (tmp_path / "out").glob("agfhc_*/results.json")
    assert re.search(rf"Total: +{listed}\n", done.stdout)
    assert done.returncode == 0
    assert json.loads(results.read_text())["summary"]["total_passed"] == done.stdout.count("PASS:") > 0


def test_the_gpus_are_busy_for_as_long_as_a_recipe_waits(node, tmp_path):
    script_load(node, "xgmi_lvl1", wait_for="sim/go", outcome="fail")
    with subprocess.Popen([node / AGFHC, "-r", "xgmi_lvl1", "-o", tmp_path], stdout=subprocess.PIPE) as recipe:
        next(line for line in recipe.stdout if line.strip() == b"XGMI A2A")
        busy = amd_smi(node, "monitor")[0]["gfx"]["value"]
        node.write("sim/go", "")
        assert recipe.stdout.read().endswith(b"PROG_FAIL_IN_TEST_EXECUTION [13]\n")
    assert (busy, amd_smi(node, "monitor")[0]["gfx"]["value"], recipe.returncode) == (100, 0, 13)


def test_all_reduce_reaches_the_healthy_bandwidth(node):
    rows = [
        line.split() for line in run(node, ALL_REDUCE, "-b", "8", "-e", "8G", "-f", "2", "-g", "8").stdout.split("\n")
    ]
    (row,) = (row for row in rows if row[:1] == [str(8 << 30)])
    assert float(row[11]) == pytest.approx(395, rel=0.02)
    assert float(row[11]) / float(row[10]) == pytest.approx(1.75, abs=0.01)


def test_an_unknown_flag_prints_the_usage_and_exits_0(node):
    done = run(node, ALL_REDUCE, "--no-such-flag")
    assert (done.returncode, done.stdout.split()[0]) == (0, "USAGE:")


def test_loads_that_start_together_leave_the_gpus_idle(node):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(pass_time, [node] * 8))
    assert node.read_json(LOADED)["seconds"] == 8 * LOAD_S
    assert [gpu["gfx"]["value"] for gpu in amd_smi(node, "monitor")] == [0] * 8
