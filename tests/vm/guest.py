"""A running guest. It has no route out, and is reached only through a port on this machine's loopback address."""

import io
import json
import os
import shlex
import socket
import subprocess
import sys
import tarfile
import threading
import time
import warnings

from tests.support import ROOT, Outcome
from tests.vm.image import LOGIN, SERIAL, image, qemu

GPU, DRIVE = "0000:03:00.0", "0000:05:00.0"
JOBS = "/var/lib/instinct-acceptance/jobs"
PATIENCE_S, BOOT_S = 1200, 600
# A device with real AER behind a switch stands in for a GPU, and the NIC beside it carries Soft-RoCE.
DEVICES = (
    "pcie-root-port,id=root_port,chassis=1,slot=1,addr=10",
    "x3130-upstream,id=switch,bus=root_port",
    "xio3130-downstream,id=gpu_port,bus=switch,chassis=2,slot=1",
    "xio3130-downstream,id=nic_port,bus=switch,chassis=2,slot=2",
    "virtio-rng-pci,id=gpu,bus=gpu_port,aer=on",
    "e1000e,bus=nic_port,netdev=rail,romfile=",
    "virtio-net-pci,netdev=login,romfile=,addr=3",
    "pcie-root-port,id=drive_port,chassis=3,slot=1,addr=11",
    "nvme,id=ssd,bus=drive_port,serial=NVME0001",
    "ipmi-bmc-sim,id=bmc",
    "isa-ipmi-kcs,bmc=bmc",
)
SMBIOS = (
    "type=4,version=Guest CPU,serial=CPU0001",
    "type=17,loc_pfx=DIMM_A,serial=DIMM0001,part=GUEST-DDR5,speed=6400",
)


def until(condition, what):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(2)


class Guest:
    def __init__(self, folder):
        self.folder, built = folder, image()
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(built / 'host_key.pub').read_text()}")
        # With this host key alone, a remedy or a reboot cannot reach any machine but the guest.
        (folder / "ssh_config").write_text(
            f"HostName 127.0.0.1\nPort {port}\nUser {LOGIN}\nIdentityFile {built}/key\nIdentitiesOnly yes\n"
            f"UserKnownHostsFile {folder}/known_hosts\nGlobalKnownHostsFile /dev/null\nStrictHostKeyChecking yes\n"
            "BatchMode yes\nConnectTimeout 60\nServerAliveInterval 20\n"
        )
        variables = {
            "ansible_ssh_common_args": f"-F {folder}/ssh_config",
            "ansible_python_interpreter": "/usr/bin/python3",
            "ansible_timeout": 60,
        }
        (folder / "inventory.yml").write_text(json.dumps({"all": {"hosts": {"guest": variables}}}))
        subprocess.run(["cp", "--sparse=always", built / "disk.raw", folder], check=True)
        self._command = [
            *("setpriv", "--pdeathsig", "KILL", *qemu(folder / "disk.raw", folder / "console.log"), "-no-reboot"),
            *("-smp", "2"),
            *("-monitor", "stdio", "-global", "ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off"),
            *("-netdev", f"user,id=login,restrict=on,hostfwd=tcp:127.0.0.1:{port}-10.0.2.15:22"),
            *("-netdev", "hubport,id=rail,hubid=1"),
            *(word for device in DEVICES for word in ("-device", device)),
            *(word for table in SMBIOS for word in ("-smbios", table)),
        ]
        self._stopped, self._starting, started = False, threading.Lock(), threading.Event()
        self._power = threading.Thread(target=self._keep_powered, args=[started], daemon=True)
        self._power.start()
        started.wait()

    def _keep_powered(self, started):
        """Each reset starts QEMU anew: in one that has run Linux, GRUB can take ten minutes to load a kernel."""
        while True:
            with self._starting:
                if self._stopped:
                    return
                self.process = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
            started.set()
            with self.process:
                if self.process.wait():
                    return

    def stop(self):
        self.log_out()
        with self._starting:
            self._stopped = True
            self.process.kill()
        self._power.join()
        (self.folder / "disk.raw").unlink()

    def monitor(self, command):
        self.process.stdin.write(f"{command}\n".encode())
        self.process.stdin.flush()

    def _ssh(self, *arguments):
        """Under emulation a login costs seconds, so one is shared."""
        shared = ("-S", self.folder / "shell", "-o", "ControlMaster=auto", "-o", "ControlPersist=60")
        return ["ssh", "-F", self.folder / "ssh_config", *shared, *arguments]

    def log_out(self):
        subprocess.run(self._ssh("-O", "exit", "guest"), capture_output=True, check=False)

    def reset(self):
        """As a crash: nothing is shut down or written out."""
        boot_id = self.boot_id()
        self.log_out()
        self.monitor("system_reset")
        self.await_boot(boot_id)

    def copy_in(self, paths):
        """`paths` has this machine's file or folder for each path in the guest."""
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
            for target, source in paths.items():
                archive.add(source, target)
        self.run("tar -x --no-same-owner -C /", stdin=packed.getvalue())

    def run(self, script, check=True, stdin=b""):
        """Runs shell commands as root, and returns what they print."""
        argv = self._ssh("guest", "sudo", "sh", "-ec", shlex.quote(script))
        done = subprocess.run(argv, input=stdin, capture_output=True, timeout=PATIENCE_S, check=False)
        assert not (check and done.returncode), done.stderr.decode()
        return done.stdout.decode().strip()

    def boot_id(self):
        assert self._power.is_alive(), "QEMU has ended"
        is_guest = f"grep -qx {SERIAL} /sys/class/dmi/id/product_serial"
        return self.run(f"{is_guest}; cat /proc/sys/kernel/random/boot_id", check=False)

    def await_boot(self, earlier=""):
        """An emulated boot can stall, so there is a second try. A disk that cannot boot fails both."""
        for _try in range(2):
            deadline = time.monotonic() + BOOT_S
            while time.monotonic() < deadline:
                if self.boot_id() not in ("", earlier):
                    return
                time.sleep(2)
            console = (self.folder / "console.log").read_text(errors="replace")[-3000:]
            warnings.warn(f"the guest did not boot in {BOOT_S} s. Its console:\n{console}", stacklevel=1)
            self.monitor("system_reset")
        raise AssertionError(f"the guest does not boot. Its console:\n{console}")

    def pose_as_gpu(self):
        """Until the next boot, the device has the ids of an MI355X."""
        ids, folder = {"vendor": "0x1002", "device": "0x75a3", "class": "0x120000"}, f"/sys/bus/pci/devices/{GPU}"
        mounts = (f"echo {id_} > /run/{name}; mount -B /run/{name} {folder}/{name}" for name, id_ in ids.items())
        self.run("; ".join(mounts))

    def stop_posing(self):
        self.run(f"cd /sys/bus/pci/devices/{GPU}; umount vendor device class")

    def spawn(self, playbook, results, *options, **variables):
        argv = [f"{os.path.dirname(sys.executable)}/ansible-playbook", playbook, "-i", self.folder / "inventory.yml"]
        argv += [*options, "-e", json.dumps({"acceptance_dir": str(results), **variables})]
        environment = {**os.environ, "ANSIBLE_SSH_CONTROL_PATH_DIR": str(self.folder), "ANSIBLE_NOCOLOR": "1"}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(argv, cwd=ROOT, env=environment, text=True, start_new_session=True, **pipes)

    def play(self, playbook, results, *options, **variables):
        with self.spawn(playbook, results, *options, **variables) as process:
            output = process.communicate(timeout=PATIENCE_S)[0]
        return Outcome(process.returncode == 0, output, results)
