"""Builds a tool, and puts a build in use once it has passed its self-test on this node.

PREFIX/NAME               a link to the build in use     PREFIX/installed.json   what each was made from
PREFIX/.builds/NAME-*/    bin/ and the build's record    PREFIX/logs/NAME.log    the last build's output
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence

from ...base.facts import BuiltTool, InstalledTools
from ...base.machine import AGFHC_FOLDER, OWN_PREFIX, Machine, Unreadable, decode, kill_group
from ...base.secrets import without_secrets
from ...collect.programs import INSTALLED, installed_tools
from ..activity import work_in_progress
from .archives import pack, sha256_of, unpack
from .orders import Order

WORK, BUILDS, LOGS = (f"{OWN_PREFIX}/{name}" for name in (".work", ".builds", "logs"))
BUILD_S, SELF_TEST_S = 7200, 120
MOST_JOBS, LOG_LINES = 32, 30
STAND_IN_MARK = ".stand-in"
# A binary from another node may want a library that this one lacks.
CAN_START = """
cd "$STAGE"
[ -x "${PROGRAMS%% *}" ] || cd bin
export PATH=$PWD:$PATH LD_LIBRARY_PATH=$STAGE/lib
for name in $PROGRAMS; do [ -x "$name" ] || { echo "$name was not built"; exit 1; }; done
if ldd $PROGRAMS 2>&1 | grep '=> not found\\|version .* not found'; then exit 1; fi
"""


def _now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


class Workshop:
    def __init__(self, machine: Machine) -> None:
        if machine.replay or machine.sysroot == "/":
            raise Unreadable("the sysroot is not a simulated node, so nothing can be installed in it")
        self.machine, self.prefix = machine, machine.locate(OWN_PREFIX)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Around every change. The node is asked each time, since a build takes long enough for a test to begin."""
        if busy := work_in_progress(self.machine):
            raise Unreadable(f"nothing was changed, because {'; '.join(busy)}")
        umask = os.umask(0o022)  # The fabric's ranks need not be root.
        try:
            for folder in (WORK, BUILDS, LOGS):
                self.machine.make_folder(folder)
            with open(self.machine.locate(f"{OWN_PREFIX}/.lock"), "wb") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise Unreadable("another prepare is at work on this node") from None
                yield
        finally:
            os.umask(umask)

    def _variables(self, name: str, record: BuiltTool, stage: str) -> dict[str, str]:
        root = self.machine.sysroot
        return {
            "HOME_OF_TOOL": f"{root}{OWN_PREFIX}/{name}",
            "STAGE": stage,
            "ROCM_PATH": root + record["kind"]["rocm_path"],
            "GPU_TARGET": record["kind"]["gpu_target"],
            "MPI_HOME": record["mpi_home"] and root + record["mpi_home"],
            "JOBS": str(min(len(os.sched_getaffinity(0)), MOST_JOBS)),
            "PROGRAMS": " ".join(record["programs"]),
        }

    def _self_test(self, name: str, record: BuiltTool, stage: str) -> None:
        script = ["bash", "-ec", f"exec 2>&1{CAN_START}{record['self_test']}"]
        answer = self.machine.run(script, SELF_TEST_S, self._variables(name, record, stage))
        if answer.problem:
            raise Unreadable("\n".join(["its self-test failed here:", *_last_lines(answer.stdout or answer.problem)]))

    def still_works(self, name: str, record: BuiltTool) -> bool:
        with contextlib.suppress(Unreadable):
            self._self_test(name, record, self.machine.locate(record["installs_to"] or f"{OWN_PREFIX}/{name}"))
            return True
        return False

    def _source_tree(self, order: Order, scratch: str) -> str:
        path, source = self.machine.locate(f"{WORK}/{order['id']}.source"), order["record"]["source"]
        if "git" in source:
            shutil.copytree(path, tree := f"{scratch}/source", symlinks=True)
        elif (digest := sha256_of(path)) != source["sha256"]:
            raise Unreadable(f"its source arrived with the SHA-256 {digest}, not {source['sha256']}")
        else:
            os.mkdir(tree := f"{scratch}/source")
            unpack(path, tree)
            if len(inside := os.listdir(tree)) == 1 and not os.path.islink(f"{tree}/{inside[0]}"):
                tree = f"{tree}/{inside[0]}"
        # A real installer would act on this machine, and not on the sysroot.
        if self.machine.simulated and not os.path.exists(f"{tree}/{STAND_IN_MARK}"):
            raise Unreadable("a simulated node runs only the simulator's stand-in sources")
        return tree

    def _run_recipe(self, order: Order, scratch: str, stage: str) -> None:
        name, record, log = order["name"], order["record"], f"{LOGS}/{order['name']}.log"
        tree = self._source_tree(order, scratch).removeprefix(self.machine.sysroot)
        with open(self.machine.locate(log), "w+b") as output:
            os.fchmod(output.fileno(), 0o600)  # A build may print its environment.
            variables = self._variables(name, record, stage)
            process = self.machine.spawn(["bash", "-exc", record["commands"]], output, output, variables, tree)
            try:
                ending = process.wait(BUILD_S) and f"exited {process.returncode}"
            except subprocess.TimeoutExpired:
                kill_group(process)
                ending = f"did not end within {BUILD_S} s"
            if ending:
                output.seek(max(os.fstat(output.fileno()).st_size - (1 << 16), 0))
                raise Unreadable(
                    "\n".join([f"its build {ending}. The end of {log}:", *_last_lines(decode(output.read()))])
                )

    def build(self, order: Order) -> None:
        """Leaves an archive for the controller to fetch. Nothing is put in use."""
        record = order["record"]
        if record["mpi_home"] and not self.machine.exists(record["mpi_home"]):
            raise Unreadable(f"it needs Open MPI, and there is none in {record['mpi_home']}")
        with tempfile.TemporaryDirectory(dir=self.machine.locate(WORK)) as scratch:
            os.makedirs(f"{(stage := f'{scratch}/stage')}/bin")
            self._run_recipe(order, scratch, stage)
            self._self_test(order["name"], record, stage)
            with open(f"{stage}/build.json", "w", encoding="utf-8") as file:
                json.dump({"built_on": record["built_on"], "built_at": _now()}, file)
            pack(stage, self.machine.locate(f"{WORK}/{order['id']}.tar.gz"))

    def install(self, order: Order) -> None:
        name, record = order["name"], order["record"]
        archive = self.machine.locate(f"{WORK}/{order['id']}.tar.gz")
        if record["installs_to"]:
            self._run_installer(order)
        elif os.path.exists(archive):
            self._switch_to(name, record, archive)
        else:
            raise Unreadable(
                f"no build came from {record['built_on'] or 'the controller'}, which failed or could not be reached. "
                "See what it reported, or leave it out with --limit so that another node builds"
            )

    def _switch_to(self, name: str, record: BuiltTool, archive: str) -> None:
        builds = self.machine.locate(BUILDS)
        stage = tempfile.mkdtemp(prefix=f"{name}-", dir=builds)
        try:
            unpack(archive, stage)
            os.chmod(stage, 0o755)
            self._self_test(name, record, stage)
            with open(f"{stage}/build.json", encoding="utf-8") as file:
                origin = json.load(file)
            os.symlink(os.path.relpath(stage, self.prefix), link := f"{stage}.link")
            os.replace(link, f"{self.prefix}/{name}")
        except (Unreadable, OSError) as problem:
            shutil.rmtree(stage)
            kept = os.path.basename(archive)
            raise Unreadable(
                f"{problem}\nTo build it anew, delete {kept} from tool-builds on the controller."
            ) from None
        self._note(name, {**record, "built_on": origin["built_on"], "built_at": origin["built_at"]})
        for other in os.listdir(builds):
            if other.startswith(f"{name}-") and other != os.path.basename(stage):
                shutil.rmtree(f"{builds}/{other}", ignore_errors=True)

    def _run_installer(self, order: Order) -> None:
        """It writes where it likes, so the old folder is copied, and put back if the new one is no good."""
        folder = self.machine.locate(order["record"]["installs_to"])
        aside = f"{folder}.before-prepare"
        if os.path.exists(folder) and not os.path.exists(aside):
            shutil.rmtree(draft := f"{aside}.part", ignore_errors=True)
            os.rename(shutil.copytree(folder, draft, symlinks=True), aside)
        try:
            with tempfile.TemporaryDirectory(dir=self.machine.locate(WORK)) as scratch:
                self._run_recipe(order, scratch, folder)
            self._self_test(order["name"], order["record"], folder)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            if os.path.exists(aside):
                os.rename(aside, folder)
            raise
        self._note(order["name"], {**order["record"], "built_at": _now()})
        shutil.rmtree(aside, ignore_errors=True)

    def _write(self, installed: InstalledTools) -> None:
        self.machine.write_bytes(INSTALLED, json.dumps(installed, indent=1).encode())

    def _note(self, name: str, record: BuiltTool) -> None:
        installed = installed_tools(self.machine)
        self._write({**installed, "tools": {**installed["tools"], name: record}})

    def note_packages(self, names: Sequence[str], tool_packages: Sequence[str]) -> None:
        installed = installed_tools(self.machine)
        names = [os.path.splitext(os.path.basename(name))[0] if "/" in name else name for name in names]
        installed["packages"] = sorted({*installed["packages"], *names})
        installed["tool_packages"] = sorted({*installed["tool_packages"], *(set(tool_packages) & set(names))})
        self._write(installed)

    def tidy(self) -> None:
        shutil.rmtree(self.machine.locate(WORK))

    def remove(self) -> None:
        folders = [record["installs_to"] for record in installed_tools(self.machine)["tools"].values()]
        if AGFHC_FOLDER in folders and self.machine.exists(AGFHC_FOLDER):
            shutil.rmtree(self.machine.locate(AGFHC_FOLDER))
        shutil.rmtree(os.path.realpath(self.prefix), ignore_errors=True)  # It may be a mount point, which stays.
        if os.path.isdir(self.prefix) and (left := os.listdir(self.prefix)):
            raise Unreadable(f"{OWN_PREFIX} still holds {', '.join(left)}")


def _last_lines(text: str) -> list[str]:
    return [without_secrets(line)[:300] for line in text.splitlines() if line.strip()][-LOG_LINES:]
