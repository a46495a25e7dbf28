"""Builds the guest's disk: Debian 12 with its own kernel, systemd and GRUB. `python -m tests.vm.image` does it early.

No loop device is used, and GRUB is installed from inside the guest, so nothing here can touch this machine's disks.
"""

import hashlib
import os
import shlex
import shutil
import subprocess
from pathlib import Path

LOGIN = "tester"
SERIAL = "GUEST0001"
# Without tsc=reliable the clock is the emulated HPET, which is so slow to read that perftest fails to time the CPU.
# A busy machine can hold a CPU of the guest up for so long that its kernel would log a lockup, or at boot
# take its timer for broken. After a panic the guest starts again.
CMDLINE = (
    "console=ttyS0 tsc=reliable nosoftlockup rcupdate.rcu_cpu_stall_suppress=1 mitigations=off cryptomgr.notests=1"
    " no_timer_check oops=panic panic=-1 iommu=nopt pci=realloc=on,noari"
)
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "instinct-acceptance/vm"
# Not grub-pc: installing that package runs grub-install.
PACKAGES = (
    *("linux-image-amd64", "initramfs-tools", "zstd", "grub-pc-bin", "grub2-common", "ucf", "e2fsprogs"),
    *("systemd-sysv", "udev", "dbus", "libpam-systemd", "kmod", "procps", "iproute2", "pciutils"),
    *("openssh-server", "sudo", "python3", "rdma-core", "ibverbs-providers", "perftest", "openmpi-bin"),
    *("dmidecode", "nvme-cli", "ipmitool"),
)
# Under emulation, each program that starts at boot costs half a second.
MASKED_UNITS = (
    *("apt-daily.timer", "apt-daily-upgrade.timer", "dpkg-db-backup.timer", "e2scrub_all.timer", "fstrim.timer"),
    *("e2scrub_reap.service", "getty-static.service", "getty@tty1.service", "serial-getty@ttyS0.service"),
    *("systemd-binfmt.service", "systemd-pstore.service", "systemd-random-seed.service", "modprobe@.service"),
    *("systemd-update-utmp.service", "systemd-tmpfiles-clean.timer", "user@.service", "iwpmd.service"),
    *("rdma-ndd.service", "dev-hugepages.mount", "dev-mqueue.mount", "sys-fs-fuse-connections.mount"),
    *("sys-kernel-config.mount", "sys-kernel-debug.mount", "sys-kernel-tracing.mount"),
    *("ipmievd.service", "nvmefc-boot-connections.service", "nvmf-autoconnect.service"),
)
INITRAMFS = {
    "etc/initramfs-tools/conf.d/small": "MODULES=list\nCOMPRESS=zstd\nRESUME=none\n",
    "usr/share/initramfs-tools/modules.d/disk": "virtio_pci\nvirtio_blk\next4\ncrc32c_generic\n",
}
FILES = {
    "etc/hostname": "guest\n",
    "etc/hosts": "127.0.0.1 localhost\n10.0.2.15 guest\n",
    "etc/resolv.conf": "",
    "etc/machine-id": "5ca1ab1e5ca1ab1e5ca1ab1e5ca1ab1e\n",
    "etc/fstab": "/dev/vda1 / ext4 defaults 0 0\n",
    "etc/sudoers.d/login": f"{LOGIN} ALL=(ALL) NOPASSWD: ALL\n",
    "etc/ssh/sshd_config.d/quick.conf": "KexAlgorithms curve25519-sha256\nLoginGraceTime 0\n",
    "etc/default/grub": f'GRUB_TIMEOUT=0\nGRUB_TERMINAL=console\nGRUB_CMDLINE_LINUX="quiet {CMDLINE}"\n',
    "etc/systemd/system.conf.d/patient.conf": "[Manager]\nDefaultTimeoutStartSec=600\nDefaultDeviceTimeoutSec=600\n",
    # The hard case for a job that must outlive its login.
    "etc/systemd/logind.conf.d/strict.conf": "[Login]\nKillUserProcesses=yes\n",
    "etc/systemd/system/address.service": (
        "[Service]\nType=oneshot\n"
        "ExecStart=sh -c 'until ip link set enp0s3 up; do sleep 1; done; ip address add 10.0.2.15/24 dev enp0s3'\n"
    ),
    "root/install-grub": f"""#!/bin/sh
# The guest's first init.
[ $$ = 1 ] && grep -qx {SERIAL} /sys/class/dmi/id/product_serial || exit 1
export PATH=/usr/sbin:/usr/bin
for script in 05_debian_theme 20_linux_xen 30_os-prober 30_uefi-firmware; do chmod -x /etc/grub.d/$script; done
grub-install --target=i386-pc --fonts= --locales= /dev/vda && update-grub && echo GRUB is installed
mount -o remount,ro / && echo b > /proc/sysrq-trigger
""",
}


def qemu(disk, console):
    """Emulated, since KVM inside another virtual machine may open and then never run the guest."""
    return [
        *("qemu-system-x86_64", "-machine", "q35", "-accel", "tcg", "-cpu", "qemu64", "-m", "1280"),
        *("-nodefaults", "-display", "none", "-device", "virtio-rng-pci,addr=4"),
        *("-chardev", f"file,id=console,path={console},append=on", "-serial", "chardev:console"),
        *("-smbios", f"type=1,product=Guest,serial={SERIAL}", "-smbios", "type=2,serial=BOARD0001"),
        *("-drive", f"if=none,id=disk,file={disk},format=raw,cache=unsafe"),
        *("-device", "virtio-blk-pci,drive=disk,bootindex=1,addr=2"),
    ]


def _run(*argv, **options):
    subprocess.run(list(map(str, argv)), check=True, **options)


def _write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).unlink(missing_ok=True)
        (root / name).write_text(text)


def _install_debian(folder, root):
    _write(folder / "initramfs", INITRAMFS)
    _run(
        *("unshare", "--mount", "mmdebstrap", "--quiet", "--variant=apt", f"--include={','.join(PACKAGES)}"),
        *("--dpkgopt=force-unsafe-io", *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "locale"))),
        f'--setup-hook=cp -r {shlex.quote(str(folder))}/initramfs/. "$1"',
        f'--customize-hook=chroot "$1" useradd --create-home --shell /bin/bash --password "*" {LOGIN}',
        *("bookworm", root),
    )


def _configure(folder, root):
    _run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "guest", "-f", folder / "key")
    _write(root, {**FILES, f"home/{LOGIN}/.ssh/authorized_keys": (folder / "key.pub").read_text()})
    (root / "root/install-grub").chmod(0o755)
    units = root / "etc/systemd/system"
    (units / "multi-user.target.wants/address.service").symlink_to("../address.service")
    for unit in MASKED_UNITS:
        (units / unit).symlink_to("/dev/null")
    shutil.rmtree(root / "etc/update-motd.d")
    shutil.copy(root / "etc/ssh/ssh_host_ed25519_key.pub", folder / "host_key.pub")


def _pack(folder, root):
    disk = folder / "disk.raw"
    _run("truncate", "-s", "3G", disk)
    _run("sfdisk", "--quiet", disk, input=b"start=2048,type=83,bootable\n")
    _run("mke2fs", "-q", "-t", "ext4", "-E", f"offset={2048 * 512}", "-d", root, disk, "3000M")
    kernel, initrd = (next(root.glob(f"boot/{name}-*")) for name in ("vmlinuz", "initrd.img"))
    first_boot = (
        "-kernel",
        kernel,
        "-initrd",
        initrd,
        "-append",
        f"root=/dev/vda1 rw {CMDLINE} init=/root/install-grub",
    )
    _run(*qemu(disk, folder / "first-boot.log"), "-no-reboot", *first_boot, timeout=900)
    if "GRUB is installed" not in (folder / "first-boot.log").read_text(errors="replace"):
        raise RuntimeError(f"GRUB was not installed; see {folder}/first-boot.log")


def image():
    """The folder with `disk.raw`, the login's `key` and `host_key.pub`. It is built again when this file changes."""
    folder = CACHE / hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]
    if not (folder / "whole").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for stage in (_install_debian, _configure, _pack):
            stage(folder, folder / "root")
        shutil.rmtree(folder / "root")
        (folder / "whole").touch()
    return folder


if __name__ == "__main__":
    print(image())
