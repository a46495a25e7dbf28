import json

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.cmdline import split, unmet
from hypothesis import given
from hypothesis import strategies as st

MI355X = ["pci=realloc=off", "pci=bfsort", "iommu=pt", "numa_balancing=disable", "modprobe.blacklist=amdgpu"]
GOOD = " ".join(MI355X)


@pytest.mark.parametrize(
    "line",
    [
        GOOD + "\n",
        "pci=realloc=off,bfsort iommu=pt numa-balancing=disable modprobe.blacklist=nouveau,amdgpu",
        f"iommu=nopt pci=realloc,nobfsort numa_balancing=enable {GOOD}",
        f"{GOOD} pci=noaer modprobe.blacklist=nouveau numa_balancing=1 iommu.passthrough=maybe intel_iommu=off",
        f'{GOOD} dyndbg="file x iommu=off" -- iommu=nopt',
        GOOD.replace("iommu=pt", "iommu.passthrough=1"),
        GOOD.replace("iommu=pt", 'iommu="pt"'),
        GOOD.replace("iommu=pt", '"iommu=pt"'),
    ],
)
def test_every_spelling_that_the_kernel_accepts_is_met(line):
    assert unmet(line, MI355X) == []


@pytest.mark.parametrize(
    ("token", "argument"),
    [
        ("iommu=nopt", "iommu=pt"),
        ("iommu=off", "iommu=pt"),
        ("amd_iommu=off", "iommu=pt"),
        ("iommu.passthrough=0", "iommu=pt"),
        ("iommu.passthrough=Off", "iommu=pt"),
        ("pci=nobfsort", "pci=bfsort"),
        ("pci=noaer,realloc", "pci=realloc=off"),
        ("numa-balancing=enable", "numa_balancing=disable"),
    ],
)
def test_a_later_token_overrides(token, argument):
    assert unmet(f"{GOOD} {token}", MI355X) == [{"argument": argument, "state": "overridden", "by": token}]


@pytest.mark.parametrize("token", ["iommu=off", "amd_iommu=off"])
def test_switching_the_iommu_off_wins_from_any_position(token):
    assert [entry["by"] for entry in unmet(f"{token} iommu=pt amd_iommu=on", ["iommu=pt", "amd_iommu=on"])] == [
        token
    ] * 2


def test_an_intel_host_answers_to_its_own_driver_only():
    wanted = ["iommu=pt", "intel_iommu=on"]
    assert unmet("amd_iommu=off iommu=pt intel_iommu=on,sm_on", wanted) == []
    assert unmet("iommu=pt intel_iommu=on intel_iommu=off", wanted)[0]["by"] == "intel_iommu=off"


@pytest.mark.parametrize(
    ("line", "argument"),
    [
        ("", "iommu=pt"),
        ("ro -- iommu=pt", "iommu=pt"),
        ('x="a iommu=pt b"', "iommu=pt"),
        ('x="never closed iommu=pt', "iommu=pt"),
        ("'iommu=pt'", "iommu=pt"),
        ("amd_iommu=pt", "iommu=pt"),
        ("pci-realloc=off", "pci=realloc=off"),
        ("pci=bfsort", "pci=realloc=off,bfsort"),
        ("numa_balancing=0", "numa_balancing=disable"),
        ("module_blacklist=amdgpu modprobe.blacklist=amdgpu2", "modprobe.blacklist=amdgpu"),
    ],
)
def test_a_lookalike_is_missing(line, argument):
    assert unmet(line, [argument]) == [{"argument": argument, "state": "missing", "by": None}]


@given(st.text(alphabet='ab=-", \t'))
def test_splitting_loses_nothing_and_is_stable(line):
    kernel, init = split(line)
    again = " ".join(token.text for token in kernel + init)
    assert "".join(again.split()) == "".join(line.split())
    assert split(again) == (kernel, init)


def test_captured_lines(samples):
    entries = [
        entry for entry in json.loads((samples / "node/index.json").read_text()) if "os/cmdline" in entry["file"]
    ]
    assert entries
    for entry in entries:
        found = unmet((samples / "node" / entry["file"]).read_text(), MI355X)
        assert [item["argument"] for item in found] == entry["expect"]["missing_for_mi355x"]
