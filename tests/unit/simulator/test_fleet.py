import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from extensions.simulator.catalogue import SimulatorError, all_faults
from extensions.simulator.fleet import PACKAGE, models, node_names, read_faults, write_fleet, write_node
from extensions.simulator.subjects.pci import DEVICES, GPUS

NAMES = node_names(3)
FAULTS = sorted(all_faults())


def contents(folder):
    return {
        str(path.relative_to(folder)): os.readlink(path) if path.is_symlink() else path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_symlink() or path.is_file()
    }


def serials(node):
    gpus = [node.read(f"{DEVICES}/{gpu}/{name}") for gpu in GPUS for name in ("serial_number", "unique_id")]
    return [*gpus, node.read("sys/class/dmi/id/board_serial"), node.read("sys/class/dmi/id/product_serial")]


def test_the_same_seed_gives_the_same_files_and_another_seed_other_serials(tmp_path):
    first, again, other = (write_node(tmp_path / name, seed=seed) for name, seed in (("a", 1), ("b", 1), ("c", 2)))
    assert contents(first) == contents(again)
    assert not set(serials(first)) & set(serials(other))


def test_nodes_share_no_serial_number_and_no_file(tmp_path):
    nodes = write_fleet(tmp_path, 2).values()
    assert len({serial for node in nodes for serial in serials(node)}) == 2 * 18
    for node in nodes:
        for path in Path(node).rglob("*"):
            if path.is_symlink():
                assert not os.path.isabs(os.readlink(path))
                assert path.resolve(strict=True).is_relative_to(Path(node).resolve())
            elif path.is_file():
                assert path.stat().st_nlink == 1


def test_a_node_still_works_after_its_folder_is_moved(tmp_path):
    write_node(tmp_path / "here")
    (tmp_path / "here").rename(tmp_path / "over there")
    assert b"Linux version" in subprocess.check_output([tmp_path / "over there/usr/bin/dmesg"], cwd="/")


def test_racks_become_groups(tmp_path):
    write_fleet(tmp_path, 3, racks=2)
    groups = yaml.safe_load((tmp_path / "inventory.yml").read_text())["all"]["children"]
    assert {name: list(group["hosts"]) for name, group in groups.items()} == {
        "rack01": ["node01", "node02"],
        "rack02": ["node03"],
    }


@pytest.mark.parametrize("model", models())
def test_each_model_has_its_own_device_id(tmp_path, model):
    node = write_node(tmp_path, model=model.upper())
    assert {node.read(f"{DEVICES}/{gpu}/device") for gpu in GPUS} == {models()[model]["device_id"]}


def test_an_intel_host_with_rhel(tmp_path):
    node = write_node(tmp_path, cpu="intel", os_name="rhel")
    assert "GenuineIntel" in node.read("proc/cpuinfo")
    assert "intel_iommu=on" in node.read("proc/cmdline").split()
    assert "ID=rhel" in node.read("etc/os-release").splitlines()


@given(st.dictionaries(st.sampled_from(NAMES), st.lists(st.sampled_from(FAULTS), min_size=1, max_size=3)), st.data())
def test_faults_read_the_same_as_text_and_as_a_mapping(wanted, data):
    comma, colon = data.draw(st.sampled_from([",", ", ", "\r\n"])), data.draw(st.sampled_from([":", ": "]))
    text = comma.join(node + colon + comma.join(faults) for node, faults in wanted.items())
    assert read_faults(text, NAMES) == read_faults(text.upper(), NAMES) == read_faults(wanted, NAMES) == wanted


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"faults": "node01:old_rcom"}, "unknown fault 'old_rcom'; the nearest is 'old_rocm'"),
        ({"faults": {"node1": ["old_rocm"]}}, "unknown node 'node1'; the nearest is 'node01'"),
        ({"faults": "old_rocm"}, "names no node"),
        ({"faults": ["old_rocm"]}, "faults must be given as"),
        ({"faults": {"node01": 3}}, "must be a list"),
        ({"model": "mi355"}, "the nearest is 'mi355x'"),
        ({"os_name": "ubunto"}, "the nearest is 'ubuntu'"),
        ({"count": 0}, "from 1 to 1024"),
        ({"racks": 2}, "from 0 to 1"),
    ],
)
def test_a_bad_request_is_refused_and_writes_nothing(tmp_path, request_, message):
    with pytest.raises(SimulatorError, match=re.escape(message)):
        write_fleet(tmp_path / "fleet", **{"count": 1, **request_})
    assert not (tmp_path / "fleet").exists()


def test_someone_elses_folder_is_left_alone(tmp_path):
    (tmp_path / "inventory.yml").write_text("mine")
    with pytest.raises(SimulatorError, match="not a simulated fleet"):
        write_fleet(tmp_path, 1)
    assert contents(tmp_path) == {"inventory.yml": b"mine"}


def test_writing_a_fleet_again_replaces_the_nodes_and_keeps_the_rest(tmp_path):
    write_fleet(tmp_path, 2, "node01:old_rocm")
    (tmp_path / "results").write_text("kept")
    node = write_fleet(tmp_path, 1)["node01"]
    assert os.listdir(tmp_path / "nodes") == ["node01"]
    assert node.read("opt/rocm/.info/version").startswith("7.")
    assert (tmp_path / "results").read_text() == "kept"


def test_the_simulator_shares_no_code_with_what_it_tests():
    imports = re.compile(r"^\s*(from|import) \S*(plugins|ansible)", re.MULTILINE)
    assert [file.name for file in PACKAGE.rglob("*.py") if imports.search(file.read_text())] == []
