"""remediate.yml against real GRUB and systemd, through real boots."""

from tests.vm.image import CMDLINE

ARGUMENTS = {"pci=realloc=off", "pci=bfsort", "iommu=pt", "numa_balancing=disable", "modprobe.blacklist=amdgpu"}
FILES = "find /etc /boot/grub/grub.cfg -type f -exec md5sum {} + -o -printf '%p %l %m %u\\n' | sort"


def test_remediate_reboot_and_roll_back(guest, tmp_path):
    files, first_boot = guest.run(FILES), guest.boot_id()
    run = guest.play("remediate.yml", tmp_path, acceptance_reboot=True)
    assert run.passed and guest.boot_id() != first_boot, run.output
    booted = set(guest.run("cat /proc/cmdline").split())
    assert booted >= ARGUMENTS | {"pci=noari"} and "iommu=nopt" not in booted
    assert guest.run("systemctl is-active instinct-amdgpu; cat /sys/module/amdgpu/initstate") == "active\nlive"

    run = guest.play("playbooks/rollback.yml", tmp_path)
    assert run.passed and guest.run(FILES) == files, run.output
    assert guest.run("systemctl is-active instinct-amdgpu", check=False) == "inactive"
    remedied_boot = guest.boot_id()
    guest.run("systemctl reboot", check=False)
    guest.await_boot(remedied_boot)
    assert guest.run("cat /proc/cmdline").endswith(f" quiet {CMDLINE}")
