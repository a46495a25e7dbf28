"""Turns a simulated node's folder into a root file system that sshd and sudo can work in."""

import os
import shutil
import stat
from pathlib import Path

TESTS = Path(__file__).parents[2]
BYTECODE = TESTS.parent / "build/bytecode-of-nodes"
LOGIN = "tester"
LOGIN_ID = 1500
# The node has its own stand-in for each of these, or lacks it. This machine's own never shows through.
HIDDEN_PROGRAMS = (
    *("reboot", "shutdown", "poweroff", "halt", "init", "telinit", "kexec", "systemctl", "systemd-run", "sysctl"),
    *("modprobe", "insmod", "rmmod", "kmod", "dmesg", "journalctl", "grub-install", "dmidecode"),
)
SSHD_CONFIG = """\
HostKey /sim/host_key
PidFile /run/sshd.pid
UsePAM no
StrictModes no
PasswordAuthentication no
KexAlgorithms curve25519-sha256
MaxStartups 100
LogLevel ERROR
Subsystem sftp internal-sftp
"""
FOLDERS = (
    "boot",
    "dev/pts",
    "dev/shm",
    "mnt",
    "root",
    "run",
    "tmp",
    "usr/bin",
    "usr/sbin",
    "var/lib",
    "var/log",
    "var/tmp",
)
DEVICE_LINKS = {
    "fd": "/proc/self/fd",
    "stdin": "fd/0",
    "stdout": "fd/1",
    "stderr": "fd/2",
    "ptmx": "pts/ptmx",
}


def sudoers(allowed):
    return (
        'Defaults secure_path="/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"\n'
        "Defaults !fqdn\nroot ALL=(ALL:ALL) ALL\n" + (f"{LOGIN} ALL=(ALL:ALL) NOPASSWD: ALL\n" if allowed else "")
    )


def add_folders(node):
    for folder in FOLDERS:
        (node / folder).mkdir(parents=True, exist_ok=True)
    for folder in ("tmp", "var/tmp"):
        (node / folder).chmod(0o1777)
    for name in ("bin", "sbin", "lib", "lib64"):
        if not node.exists(name):
            (node / name).symlink_to(f"usr/{name}")
    for name, target in DEVICE_LINKS.items():
        (node / "dev" / name).symlink_to(target)
    (node / "var/run").symlink_to("/run")
    node.write("proc/sysrq-trigger", b"")
    for name in ("irq", "bus"):
        (node / "proc" / name).mkdir(exist_ok=True)


def hide_programs(node):
    for folder in ("usr/bin", "usr/sbin"):
        for name in HIDDEN_PROGRAMS:
            if os.path.lexists(f"/{folder}/{name}") and not node.exists(f"{folder}/{name}"):
                os.mknod(node / folder / name, stat.S_IFCHR, 0)  # To an overlay this means "deleted".
    # The real ones work here unaided.
    for path in ("usr/bin/lspci", "usr/bin/mpirun", "usr/bin/ping", "usr/sbin/ip", "usr/local/bin/bash", "proc/self"):
        node.remove(path)


def add_users(node, keys, trusting):
    users = {"root": (0, "/root"), "sshd": (101, "/run/sshd"), LOGIN: (LOGIN_ID, f"/home/{LOGIN}")}
    node.write("etc/passwd", "".join(f"{name}:x:{n}:{n}::{home}:/bin/sh\n" for name, (n, home) in users.items()))
    node.write("etc/group", "tty:x:5:\n" + "".join(f"{name}:x:{n}:\n" for name, (n, _) in users.items()))
    node.write("etc/shadow", "".join(f"{name}:*:20000::::::\n" for name in users), 0o600)
    node.write("etc/sudoers", sudoers(allowed=True), 0o440)
    for number, home in (users["root"], users[LOGIN]):
        if trusting:
            node.write(f"{home}/.ssh/id_ed25519", (keys / "login").read_bytes(), 0o600)
        if trusting or number == LOGIN_ID:
            node.write(f"{home}/.ssh/authorized_keys", (keys / "login.pub").read_bytes())
        for path in (node / home, *(node / home).rglob("*")):
            os.chown(path, number, number)


def add_bytecode_cache(node):
    node.write("etc/python3.11/sitecustomize.py", (TESTS / "bytecode_cache/sitecustomize.py").read_bytes())
    if BYTECODE.is_dir():
        shutil.copytree(BYTECODE, node / "var/tmp/bytecode")


def keep_bytecode(root):
    """For the nodes of the next rig."""
    if (root / "var/tmp/bytecode").is_dir():
        shutil.copytree(root / "var/tmp/bytecode", BYTECODE, dirs_exist_ok=True)


def prepare(node, keys, hosts, trusting):
    add_folders(node)
    hide_programs(node)
    add_bytecode_cache(node)
    add_users(node, keys, trusting)
    node.write("etc/hosts", hosts)
    node.write("etc/ssh/ssh_known_hosts", (keys / "known_hosts").read_bytes() if trusting else b"")
    node.write("sim/host_key", (keys / f"host-{node.name}").read_bytes(), 0o600)
    node.write("sim/sshd_config", SSHD_CONFIG)
    node.write("sim/init.sh", Path(__file__).with_name("init.sh").read_bytes())
