"""The boot loader: its files for each distribution, its generators, and the choice of a command line at boot."""

from __future__ import annotations

import os
import re
import shlex

from ..catalogue import fault
from ..node import Node
from ..standin import complain, option

ORDER = 5
DEFAULTS = "etc/default/grub"
ENTRIES = "boot/loader/entries"
ROOT = "root=/dev/mapper/system-root ro"
MACHINE_ID = "5e1f0c0de0004000a000000000000001"
OLDER_KERNEL = "5.14.0-503.11.1.el9_5.x86_64"
CLOUD_IMAGE = 'GRUB_TIMEOUT=0\nGRUB_CMDLINE_LINUX_DEFAULT="console=tty1 console=ttyS0"'
MENU_HEAD = """\
# Generated from /etc/default/grub. Do not edit.
if [ "${next_entry}" ] ; then
   set default="${next_entry}"
   set next_entry=
else
   set default="%s"
fi
"""


def folder(node: Node) -> str:
    return "boot/grub" if node.spec["os"] == "ubuntu" else "boot/grub2"


def initrd_of(node: Node, kernel: str) -> str:
    name = {"rhel": "initramfs-{}.img", "ubuntu": "initrd.img-{}"}.get(node.spec["os"], "initrd-{}")
    return f"boot/{name.format(kernel)}"


def write_images(node: Node, kernel: str) -> None:
    node.write(f"boot/vmlinuz-{kernel}", "a kernel")
    node.write(initrd_of(node, kernel), "an initrd")


def write_entry(node: Node, kernel: str, options: str) -> None:
    write_images(node, kernel)
    node.write(
        f"{ENTRIES}/{MACHINE_ID}-{kernel}.conf",
        f"title Red Hat Enterprise Linux ({kernel})\nversion {kernel}\nlinux /vmlinuz-{kernel}\n"
        f"initrd /initramfs-{kernel}.img $tuned_initrd\noptions {options}\ngrub_class rhel",
    )


def _kernels(node: Node) -> list[str]:
    """The running one and any newer, newest first."""

    def age(kernel: str) -> list[int]:
        return [int(number) for number in re.findall("[0-9]+", kernel)]

    running = node.read("proc/sys/kernel/osrelease")
    installed = [name.removeprefix("vmlinuz-") for name in node.listdir("boot") if name.startswith("vmlinuz-")]
    return [*sorted((kernel for kernel in installed if age(kernel) > age(running)), key=age, reverse=True), running]


def menu(node: Node, linux: str, default: str) -> str:
    if node.spec["os"] == "rhel":
        return MENU_HEAD % "${saved_entry}" + "insmod blscfg\nblscfg\n"
    kernels = _kernels(node)

    def entry(title: str, kernel: str, arguments: str) -> str:
        # As GRUB's generator does, it leaves out an initrd that it does not find.
        initrd = f"\tinitrd\t/{initrd_of(node, kernel)}\n" * node.exists(initrd_of(node, kernel))
        return (
            f"menuentry '{title}' --class os $menuentry_id_option '{title.replace(' ', '-').lower()}' {{\n"
            f"\tlinux\t/boot/vmlinuz-{kernel} {ROOT} {arguments}\n{initrd}}}\n"
        )

    normal = f"{linux} {default}"
    advanced = "".join(
        entry(f"Linux {kernel}", kernel, normal) + entry(f"Linux {kernel} recovery", kernel, f"single {linux}")
        for kernel in kernels
    )
    return MENU_HEAD % "0" + entry("Linux", kernels[0], normal) + f"submenu 'Advanced options' {{\n{advanced}}}\n"


def install(node: Node, arguments: str, cloud_image: bool = False) -> None:
    """Write the boot files of a node that was installed with these arguments, and boot them."""
    system, kernel = node.spec["os"], node.read("proc/sys/kernel/osrelease")
    linux, default = ("", arguments) if system == "sles" else (arguments, "")
    text = f'GRUB_DISTRIBUTOR="$(echo Linux)"\nGRUB_TIMEOUT=5\nGRUB_CMDLINE_LINUX="{linux}"\n'
    write_images(node, kernel)
    node.write("run/initramfs/fsck.log", "")
    if system == "rhel":
        node.write(DEFAULTS, f"{text}GRUB_DEFAULT=saved\nGRUB_ENABLE_BLSCFG=true")
        node.write("etc/kernel/cmdline", f"{ROOT} {arguments}")
        for version in (OLDER_KERNEL, kernel):
            write_entry(node, version, f"{ROOT} {arguments} $tuned_params")
    else:
        node.write(DEFAULTS, f'{text}GRUB_CMDLINE_LINUX_DEFAULT="{default}"\nGRUB_DEFAULT=0')
    if cloud_image and system == "ubuntu":
        node.write(f"{DEFAULTS}.d/50-cloudimg-settings.cfg", CLOUD_IMAGE)
        default = "console=tty1 console=ttyS0"
    saved = f"saved_entry={MACHINE_ID}-{kernel}\n" if system == "rhel" else ""
    node.write(f"{folder(node)}/grubenv", f"# GRUB Environment Block\n{saved}".ljust(1024, "#").encode())
    node.write(f"{folder(node)}/grub.cfg", menu(node, linux, default), 0o600)
    node.set_knobs("grub", booted=generated_line(node))


def running_arguments(node: Node) -> str:
    return node.read("proc/cmdline").partition(ROOT)[2].strip()


def environment(node: Node) -> dict[str, str]:
    return dict(re.findall(r"(?m)^(\w+)=(.*)", node.read(f"{folder(node)}/grubenv", "")))


def generated_line(node: Node) -> str:
    variables = environment(node)
    if node.spec["os"] == "rhel":
        entry = node.read(f"{ENTRIES}/{variables['saved_entry']}.conf")
        written = " ".join(re.findall(r"(?m)^(?:linux|options) (.*)", entry))
    else:
        written = re.findall(r"(?m)^\s*linux\s+(.*)", node.read(f"{folder(node)}/grub.cfg"))[0]
    words = shlex.split(re.sub(r"\$\{?(\w+)\}?", lambda found: variables.get(found[1], ""), written))
    return "BOOT_IMAGE=" + " ".join(f'"{word}"' if " " in word else word for word in words)


def build(node: Node) -> None:
    needed = {"ubuntu": "usr/sbin/update-grub"}.get(node.spec["os"], "usr/sbin/grub2-mkconfig")
    for path in set(PROGRAMS) - {needed}:
        node.remove(path)
    node.write("usr/local/sbin/sh", '#!/bin/sh\nexec /bin/sh "$@"', 0o755)


def finish(node: Node) -> None:
    """The boot files agree with whatever command line the faults have left."""
    if not node.exists(DEFAULTS):
        install(node, running_arguments(node))


def on_boot(node: Node) -> None:
    """A proc/cmdline that was edited by hand stays for as long as the boot entry does."""
    knobs = node.knobs("grub")
    if "booted" in knobs and not knobs.get("boots_elsewhere") and (line := generated_line(node)) != knobs["booted"]:
        node.write("proc/cmdline", line)
        node.set_knobs("grub", booted=line)


def mkconfig(node: Node, argv: list[str]) -> int:
    import subprocess

    drop_ins = [f"{DEFAULTS}.d/{name}" for name in node.listdir(f"{DEFAULTS}.d") if name.endswith(".cfg")]
    files = [node.path(path) for path in [DEFAULTS, *(drop_ins if node.spec["os"] == "ubuntu" else [])]]
    script = 'for file; do . "$file" >&2; done; printf "%s\\0%s" "$GRUB_CMDLINE_LINUX" "$GRUB_CMDLINE_LINUX_DEFAULT"'
    shell = subprocess.run(["/bin/sh", "-ec", script, "sh", *files], stdout=subprocess.PIPE, check=False)
    if shell.returncode:
        return shell.returncode
    text = menu(node, *(value.replace("\n", " ") for value in shell.stdout.decode(errors="replace").split("\0")))
    target = node.path("boot/grub/grub.cfg") if argv[0] == "update-grub" else option(argv, "-o", "--output")
    if not target:
        print(text)
        return 0
    target = os.path.relpath(target, node.root) if target.startswith(os.path.realpath(node.root)) else target
    complain("Generating grub configuration file ...")
    if node.knobs("grub").get("disk_full"):
        node.write(target, text[:200])
        return complain("cat: write error: No space left on device")
    node.write(target, text)
    return complain("done", 0)


PROGRAMS = {"usr/sbin/update-grub": mkconfig, "usr/sbin/grub2-mkconfig": mkconfig}


@fault("kernel.cmdline")
def reboot_pending(node: Node) -> None:
    """iommu=pt is in the boot entry, but the node has not been rebooted since."""
    install(node, running_arguments(node))
    node.replace("proc/cmdline", " iommu=pt", "")
    node.set_knobs("grub", booted="")


@fault("kernel.cmdline", "warn")
def argument_lost_at_next_boot(node: Node) -> None:
    """iommu=pt was typed at the boot menu, and is not in the boot entry."""
    install(node, running_arguments(node).replace(" iommu=pt", ""))
    node.set_knobs("grub", booted="")


@fault("kernel.cmdline")
def fresh_install_arguments(node: Node) -> None:
    """None of AMD's arguments, some that conflict, and on Ubuntu a cloud image's drop-in."""
    install(node, "crashkernel=512M pci=noaer,realloc modprobe.blacklist=nouveau iommu=nopt", cloud_image=True)
    node.write("proc/cmdline", generated_line(node))
