import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.cmdline import split
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.boot.edit import Wish, words
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.saved import Refused
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.kernel_lines import WANTED, kernel_state, lines


@settings(max_examples=200)
@given(lines(noise=True), st.lists(st.sampled_from(list(WANTED)), unique=True))
def test_wanted_arguments_take_effect_others_keep_their_meaning_and_a_second_run_changes_nothing(line, wanted):
    after = Wish(wanted).applied_to(line)
    old, new = kernel_state(line), kernel_state(after)
    decided = {name: value for argument in wanted for name, value in WANTED[argument].items()}
    if "intel_iommu=on" in wanted:
        decided.pop("amd_iommu off", None)
    assert new == {**old, **decided}
    assert Wish(wanted).applied_to(after) == after


@given(lines(noise=True), st.sampled_from(["pci=noaer", "modprobe.blacklist=nouveau", "quiet", "iommu"]))
def test_removal_is_complete_and_leaves_init_alone(line, argument):
    wish = Wish(absent=[argument])
    after = wish.applied_to(line)
    assert not wish.unmet(after)
    assert split(after)[1] == split(line)[1]
    assert kernel_state(after)["realloc"] == kernel_state(line)["realloc"]


@pytest.mark.parametrize(
    ("line", "wish", "expected"),
    [
        ("pci=noaer,realloc ro", Wish(["pci=realloc=off"]), "pci=noaer ro pci=realloc=off"),
        ("iommu=nopt iommu=pt", Wish(["iommu=pt"]), "iommu=nopt iommu=pt"),
        ("amd_iommu=off iommu=pt", Wish(["iommu=pt"]), "iommu=pt"),
        ("ro -- single", Wish(["iommu=pt"]), "ro iommu=pt -- single"),
        ("console=tty0", Wish(["console=ttyS0"]), "console=tty0 console=ttyS0"),
        ("mitigations=auto", Wish(["mitigations=off"]), "mitigations=off"),
        ("pci=realloc=off,bfsort", Wish(absent=["pci=bfsort"]), "pci=realloc=off"),
        ("pci=noaer ro pci=bfsort", Wish(absent=["pci"]), "ro"),
    ],
)
def test_the_change_is_the_smallest(line, wish, expected):
    assert wish.applied_to(line) == expected


@pytest.mark.parametrize(
    "argument",
    [
        "a=$(id)",
        "a=`id`",
        'a="b c"',
        "a='b'",
        "a;b",
        "a\n",
        "a=b\\",
        "a=b&c",
        "a=*",
        "--",
        "",
        "pci=a,,b",
        "é",
        "bfsort",
        "root=/dev/sda",
        "init=/bin/sh",
        "ro",
        "rd.lvm.lv=a/b",
        "hugepages=4",
    ],
)
def test_unsafe_arguments_are_refused(argument):
    with pytest.raises(Refused):
        Wish([argument]).validate()


def test_contradicting_arguments_are_refused():
    with pytest.raises(Refused, match="iommu=pt and iommu=nopt contradict"):
        Wish(["iommu=pt", "iommu=nopt"]).validate()


def test_a_pasted_line_is_taken_apart():
    assert Wish.of([" pci=bfsort  iommu=pt\r\n", "quiet"]).present == words("pci=bfsort iommu=pt quiet")
