"""One running node of the rig."""

import contextlib
import errno
import os
import signal
import subprocess
import time
from pathlib import Path

from extensions.simulator.node import Node

from .image import sudoers

STATE_FOLDER = "/var/lib/instinct-acceptance"


def wait_until(condition, what, timeout_s=300):
    """The time limit only keeps a broken test from hanging, so it is generous."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.05)
    return result


def children_of(pid):
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(status.read_text().rpartition(")")[2].split()[1]) == pid:
                found.append(int(status.parent.name))
    return found


class RigNode(Node):
    """Every function of the simulator works on it, and the node sees each edit at once."""

    def __init__(self, rig, pid, address):
        super().__init__(f"/proc/{pid}/root")
        self.rig, self.pid, self.address = rig, pid, address

    @property
    def boot_id(self):
        return self.read("proc/sys/kernel/random/boot_id")

    def wait_for_boot(self, other_than=""):
        def booted():
            if not os.path.exists(self.root):
                raise RuntimeError(f"a node did not boot: {(self.rig.folder / 'console.log').read_text()}")
            return self.read("sim/booted", "") not in ("", other_than)

        wait_until(booted, "a node to boot")

    def ssh(self, command, check=True):
        """Run a shell command as the login user, from the controller."""
        return self.rig.run(["ssh", *self.rig.ssh_options, self.name, command], check=check)

    def reboot(self):
        """Pull the plug and start again. Files stay; processes, /run and /tmp do not."""
        before = self.boot_id
        (unshare,) = children_of(self.pid)
        (init,) = children_of(unshare)
        os.kill(init, signal.SIGKILL)
        self.wait_for_boot(other_than=before)

    def cut_link(self):
        """Packets vanish, as when a cable is pulled: open connections hang and new ones time out."""
        self.rig.run(["ip", "link", "set", "dev", self.name, "nomaster"])

    def restore_link(self):
        self.rig.run(["ip", "link", "set", "dev", self.name, "master", "switch"])
        self.rig.run(["ip", "neighbour", "flush", "to", self.address])

    def refuse_sudo(self):
        self.write("etc/sudoers", sudoers(allowed=False))

    def allow_sudo(self):
        self.write("etc/sudoers", sudoers(allowed=True))

    def use_small_disk(self, megabytes=16, folder=STATE_FOLDER):
        """Mount a small, empty file system on the folder. It lasts through reboots."""
        (self / folder).mkdir(parents=True, exist_ok=True)
        mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m,mode=755", "tmpfs", folder]
        subprocess.run(["nsenter", "--target", str(self.pid), "--mount", *mount], check=True)

    def fill_disk(self, folder=STATE_FOLDER):
        if (self / folder).stat().st_dev == (self / "sim").stat().st_dev:
            raise RuntimeError("call use_small_disk first, or this machine's own disk would be filled")
        with open(self / folder / ".filler", "ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def free_disk(self, folder=STATE_FOLDER):
        self.remove(f"{folder}/.filler")
