import os

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.boot.arguments import read, restore, stage
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.boot.defaults import DROP_IN
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.boot.edit import Wish
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.saved import Refused
from hypothesis import given, settings

from extensions.simulator.fleet import write_node
from extensions.simulator.subjects import grub
from extensions.simulator.subjects.grubby import update_arguments
from tests.kernel_lines import MI355X, WANTED, kernel_state, lines
from tests.node_files import snapshot

WISH = Wish(MI355X)
SYSTEMS = pytest.mark.parametrize("system", ["ubuntu", "rhel", "sles"])
EVERYTHING = ("etc", "boot", "var/lib/instinct-acceptance/previous")


def apply(node, wish=WISH, preview=False):
    return stage(Machine(node.root), wish, preview)


def roll_back(node, **options):
    return restore(Machine(node.root), **{"preview": False, **options})


def assert_refused(node, reason, wish=WISH):
    before = snapshot(node)
    with pytest.raises(Refused, match=reason):
        apply(node, wish)
    assert snapshot(node) == before
    assert not node.listdir(EVERYTHING[-1])


def rhel_entry(node, older=False):
    return f"{grub.ENTRIES}/{node.listdir(grub.ENTRIES)[0 if older else 1]}"


@SYSTEMS
def test_preview_staging_reboot_and_rollback(node):
    before, first_line = snapshot(node, EVERYTHING), node.read("proc/cmdline")
    preview = apply(node, preview=True)
    assert preview["changed"] and snapshot(node, EVERYTHING) == before

    assert apply(node) == preview
    again = apply(node)
    assert (again["changed"], again["reboot_required"], len(again["running"]["unmet"])) == (False, True, 5)

    grub.on_boot(node)
    assert node.read("proc/cmdline").endswith(preview["next_boot"]["line"])
    assert {"crashkernel=512M", "pci=noaer", "modprobe.blacklist=nouveau"} <= set(node.read("proc/cmdline").split())
    booted = read(Machine(node.root), WISH)
    assert (booted["running"]["unmet"], booted["reboot_required"]) == ([], False)

    staged = snapshot(node, EVERYTHING)
    assert roll_back(node, preview=True)["reboot_required"] and snapshot(node, EVERYTHING) == staged
    assert roll_back(node)["changed"] and snapshot(node) == before
    assert (roll_back(node)["changed"], roll_back(node)["reboot_required"]) == (False, True)
    grub.on_boot(node)
    assert node.read("proc/cmdline") == first_line and not roll_back(node)["reboot_required"]


@SYSTEMS
def test_any_installed_line_is_mended_through_the_boot_tools(node):
    @settings(max_examples=6)
    @given(lines())
    def mend(line):
        node.remove("etc/default")
        node.remove("var/lib/instinct-acceptance")
        grub.install(node, line, cloud_image=True)
        expected = kernel_state(grub.generated_line(node))
        for argument in MI355X:
            expected |= WANTED[argument]
        apply(node)
        found = kernel_state(grub.generated_line(node))
        if node.spec["os"] == "rhel":  # grubby moves the tokens of each key that it touches to the end.
            for state in (found, expected):
                state["others"].sort(key=lambda other: other[0] if other[0][:4] != "huge" else "huge")
        assert found == expected
        assert not apply(node)["changed"]

    mend()


@SYSTEMS
def test_absent_removes_one_member_and_rollback_undoes_several_runs(node):
    before = snapshot(node)
    apply(node)
    line = apply(node, Wish(absent=["pci=noaer", "iommu", "crashkernel"]))["next_boot"]["line"]
    assert "pci=bfsort" in line and not any(word in line for word in ("noaer", "iommu", "crashkernel"))
    roll_back(node)
    assert snapshot(node) == before


@SYSTEMS
def test_a_healthy_node_is_not_touched(tmp_path, system):
    node = write_node(tmp_path / "node", os_name=system)
    assert not apply(node)["changed"] and not roll_back(node)["changed"]
    assert not node.exists("var/lib/instinct-acceptance")


@SYSTEMS
def test_a_failing_boot_tool_leaves_every_file_as_it_was(node):
    node.set_knobs("grub", disk_full=True)
    assert_refused(node, "No space left on device.*as they were")


@SYSTEMS
def test_broken_shell_is_refused(node):
    node.append(grub.DEFAULTS, 'GRUB_CMDLINE_LINUX_DEFAULT="never closed')
    assert_refused(node, "not valid shell")


@pytest.mark.parametrize(
    ("path", "content", "reason"),
    [
        ("proc/cmdline", "initrd=initrd.img root=/dev/sda1", "not started by GRUB"),
        ("proc/cmdline", "BOOT_IMAGE=vmlinuz root=live:http://head/image", "not started by GRUB"),
        ("run/ostree-booted", "", "image-based"),
        ("etc/os-release", "ID=arch", "arch are not supported"),
        ("boot/grub/grub.cfg", "menuentry 'Other' {\nchainloader +1\n}", "does not start Linux"),
        ("etc/default/grub", 'GRUB_CMDLINE_LINUX="quiet"\r', "Windows line ends"),
        ("etc/default/grub.d/zzz.cfg", 'GRUB_CMDLINE_LINUX="quiet"', "computed or overwritten.*zzz.cfg"),
        ("etc/default/grub.d/x.cfg", "A=off\nGRUB_CMDLINE_LINUX_DEFAULT=iommu=$A", "iommu=off.*computed"),
        ("etc/default/grub.d/x.cfg", f'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX x={"y" * 2000}"', "too long"),
    ],
)
def test_set_ups_that_are_not_understood_are_refused(node, path, content, reason):
    node.write(path, content)
    assert_refused(node, reason)


def test_an_argument_that_only_grub_cfg_holds_is_not_lost(node):
    node.replace("boot/grub/grub.cfg", " ro ", " ro rd.md.uuid=12 ")
    assert_refused(node, "would lose rd.md.uuid=12")


def test_a_default_entry_that_the_generator_does_not_mend_is_refused(node):
    node.write("usr/sbin/update-grub", "#!/bin/sh\nexit 0", 0o755)
    assert_refused(node, "would still be")


@pytest.mark.parametrize(
    "text",
    [
        "GRUB_CMDLINE_LINUX_DEFAULT='quiet iommu=off'",
        'GRUB_CMDLINE_LINUX_DEFAULT="quiet \\\n iommu=off"',
        'GRUB_CMDLINE_LINUX_DEFAULT="x"\nexport GRUB_CMDLINE_LINUX_DEFAULT="$(echo quiet) iommu=off" # iommu=off',
        'GRUB_CMDLINE_LINUX_DEFAULT="quiet dyndbg=\\"file a.c +p\\" \\$later -- single"',
        "GRUB_CMDLINE_LINUX_DEFAULT=quiet # caf\udce9",
        'GRUB_CMDLINE_LINUX="quiet -- single"',
    ],
)
@pytest.mark.parametrize("system", ["ubuntu", "sles"])
def test_files_as_people_write_them(node, text):
    grub.install(node, "")
    node.remove("etc/default/grub.d")
    node.write(grub.DEFAULTS, text.encode(errors="surrogateescape"))
    before = snapshot(node)
    apply(node)
    grub.on_boot(node)
    assert not WISH.unmet(node.read("proc/cmdline")) and "quiet" in node.read("proc/cmdline").split()
    roll_back(node)
    assert snapshot(node) == before


def test_a_conflict_in_a_drop_in_is_removed_where_it_stands(node):
    node.write(
        "etc/default/grub.d/hoster.cfg", 'GRUB_CMDLINE_LINUX_DEFAULT="$GRUB_CMDLINE_LINUX_DEFAULT iommu=off a=1"'
    )
    apply(node)
    assert node.read("etc/default/grub.d/hoster.cfg").endswith('_DEFAULT a=1"')


def test_a_correct_drop_in_with_a_stale_menu_is_regenerated(node):
    stale = node.read("boot/grub/grub.cfg")
    apply(node)
    node.write("boot/grub/grub.cfg", stale)
    assert apply(node)["commands"] == ["update-grub"]


@pytest.mark.parametrize(("choice", "recovery"), [("1>1", True), ("1>0", False), ("gone", False)])
def test_the_entry_that_grub_would_choose_is_read(node, choice, recovery):
    node.replace("boot/grub/grub.cfg", 'default="0"', 'default="${saved_entry}"')
    node.write("boot/grub/grubenv", f"saved_entry={choice}")
    assert ("single" in read(Machine(node.root), WISH)["next_boot"]["line"]) == recovery


def test_rollback_keeps_a_later_edit_unless_forced(node):
    before = snapshot(node)
    apply(node)
    node.append(grub.DEFAULTS, "GRUB_TIMEOUT=9")
    apply(node, Wish(absent=["crashkernel"]))
    with pytest.raises(Refused, match="/etc/default/grub changed after the remedy"):
        roll_back(node)
    assert node.exists(DROP_IN)
    roll_back(node, force=True)
    assert snapshot(node) == before


def test_rollback_after_a_kernel_upgrade_does_not_bring_back_the_old_menu(node):
    apply(node)
    node.write("proc/sys/kernel/osrelease", "6.8.0-99-generic")
    grub.mkconfig(node, ["update-grub"])
    roll_back(node)
    assert "6.8.0-90" not in node.read("boot/grub/grub.cfg") and "bfsort" not in node.read("boot/grub/grub.cfg")


def test_damaged_previous_values_are_not_overwritten(node):
    node.write("var/lib/instinct-acceptance/previous/kernel.json", "{")
    with pytest.raises(Refused, match="cannot be read"):
        apply(node)


@pytest.mark.parametrize("system", ["rhel"])
class TestRhel:
    def test_each_entry_keeps_its_own_list_members(self, node):
        node.replace(rhel_entry(node, older=True), "nouveau", "ast numa-balancing=enable")
        apply(node)
        older, newer = node.read(rhel_entry(node, older=True)), node.read(rhel_entry(node))
        assert "=ast" in older and "nouveau" not in older and "=enable" not in older
        assert "nouveau" in newer and "=ast" not in newer and "$tuned_params" in newer

    def test_later_kernels_get_the_arguments_and_the_default_line_survives(self, node):
        tuned = (
            'GRUB_CMDLINE_LINUX_DEFAULT="${GRUB_CMDLINE_LINUX_DEFAULT:+$GRUB_CMDLINE_LINUX_DEFAULT }\\$tuned_params"'
        )
        node.append(grub.DEFAULTS, tuned)
        apply(node)
        assert node.read(grub.DEFAULTS).endswith(tuned) and "pci=bfsort" in node.read(grub.DEFAULTS)
        assert not WISH.unmet(node.read("etc/kernel/cmdline"))

    def test_tuned_counts(self, node):
        node.append("boot/grub2/grubenv", "\ntuned_params=iommu=off")
        assert_refused(node, "tuned's arguments.*iommu=off")
        node.replace("boot/grub2/grubenv", "iommu=off", "quiet")
        assert not apply(node, Wish(["quiet"]))["commands"]

    def test_rhel_8_keeps_the_arguments_in_a_linked_environment_block(self, node):
        node.write(
            "boot/efi/EFI/redhat/grubenv", node.read("boot/grub2/grubenv").rstrip("#") + "kernelopts=ro pci=noaer"
        )
        node.link("boot/grub2/grubenv", "boot/efi/EFI/redhat/grubenv")
        os.rename(node / "boot/grub2/grub.cfg", node / "boot/efi/EFI/redhat/grub.cfg")
        for kernel in (grub.OLDER_KERNEL, node.read("proc/sys/kernel/osrelease")):
            grub.write_entry(node, kernel, "$kernelopts $tuned_params")
        before = snapshot(node)
        assert apply(node)["next_boot"]["unmet"] == []
        assert "pci=noaer pci=realloc=off" in node.read("boot/efi/EFI/redhat/grubenv")
        roll_back(node)
        assert snapshot(node) == before

    @pytest.mark.parametrize(("extra", "reason"), [("-- single", "has `--`"), ("pci=a;b", "grubby would damage")])
    def test_what_grubby_mishandles_is_refused(self, node, extra, reason):
        node.replace(rhel_entry(node), "$tuned_params", extra)
        assert_refused(node, reason)

    def test_rollback_follows_kernels_that_came_and_went(self, node):
        kept = node.read(rhel_entry(node))
        apply(node)
        node.remove(rhel_entry(node, older=True))
        grub.write_entry(node, "5.14.0-600.el9.x86_64", node.read("etc/kernel/cmdline"))
        roll_back(node)
        texts = [node.read(f"{grub.ENTRIES}/{name}") for name in node.listdir(grub.ENTRIES)]
        assert len(texts) == 2 and texts[0] == kept
        assert "bfsort" not in texts[1] and "pci=noaer,realloc" in texts[1]

    def test_captured_defaults(self, node, samples):
        node.write(grub.DEFAULTS, (samples / "boot/centos8-default-grub-broken.txt").read_bytes())
        assert_refused(node, "not valid shell")
        text = (samples / "boot/rhel-default-grub.txt").read_text()
        node.write(grub.DEFAULTS, text)
        apply(node)
        assert node.read(grub.DEFAULTS) == text.replace("=auto", "=auto " + " ".join(MI355X)).strip()

    def test_the_stand_in_overwrites_the_default_variable_as_grubby_does(self, node):
        node.append(grub.DEFAULTS, 'GRUB_CMDLINE_LINUX_DEFAULT="quiet"')
        Machine(node.root).run(["grubby", "--update-kernel=ALL", "--args=a"])
        assert "quiet" not in node.read(grub.DEFAULTS)


@pytest.mark.parametrize(
    ("before", "remove", "add", "after"),
    [
        ("ro", "", "pci=realloc=off pci=bfsort", "ro pci=realloc=off pci=bfsort"),
        ("pci=realloc=off", "", "pci=bfsort", "pci=bfsort"),
        (
            "pci=noaer modprobe.blacklist=nouveau",
            "",
            "pci=bfsort modprobe.blacklist=a",
            "pci=bfsort modprobe.blacklist=a",
        ),
        ("pci=realloc=off,bfsort", "pci=bfsort", "", "pci=realloc=off,bfsort"),
        ("pci=realloc=off,bfsort", "pci", "", ""),
        ("numa-balancing=enable", "", "numa_balancing=disable", "numa-balancing=enable numa_balancing=disable"),
        ("ro -- single", "", "iommu=pt", "ro -- single iommu=pt"),
    ],
)
def test_the_stand_in_has_the_quirks_of_grubby(before, remove, add, after):
    assert update_arguments(before, remove, add) == after


def test_the_captured_cloud_image_drop_in(node, samples):
    node.write(
        "etc/default/grub.d/50-cloudimg-settings.cfg", (samples / "boot/ubuntu-50-cloudimg-settings.txt").read_bytes()
    )
    assert apply(node)["next_boot"]["line"].endswith("modprobe.blacklist=amdgpu console=tty1 console=ttyS0")
