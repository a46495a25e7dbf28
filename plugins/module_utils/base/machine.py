"""The only code that touches a node's files and programs."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import glob
import json
import os
import posixpath
import re
import selectors
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any, TypedDict

from .facts import RawEntry

Facts = dict[str, Any]

SYSTEM_FOLDERS = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
AGFHC_FOLDER = "/opt/amd/agfhc"
OWN_PREFIX = "/opt/instinct-acceptance"
"""Where `prepare` installs. It builds only what is absent or will not do, so its programs come first."""
OWN_FOLDERS = tuple(f"{OWN_PREFIX}/{tool}/bin" for tool in ("rccl-tests", "perftest", "transferbench", "babelstream"))
TOOL_FOLDERS = (*OWN_FOLDERS, "/opt/rocm/bin", "/opt/rocm/core/bin", AGFHC_FOLDER, "/opt/rccl-tests/build")
MAX_READ_BYTES = 32 << 20
MAX_LINKS = 40
CAPTURE_INDEX = "/capture/index.json"


class Unreadable(Exception):
    """A file or program gave no usable answer. The message says why, in words fit for a report."""


@dataclass
class Completed:
    argv: list[str]
    exit_code: int | None
    stdout: str = ""
    stderr: str = ""
    seconds: float = 0.0
    cut_short: str = ""
    """Why the output is not whole (time limit, size limit, cancelled). Empty when it is."""

    @property
    def problem(self) -> str:
        """Empty after a clean exit."""
        name = posixpath.basename(self.argv[0])
        if self.cut_short:
            return f"{name} {self.cut_short}"
        if self.exit_code == 0:
            return ""
        if self.exit_code is not None and self.exit_code < 0:
            return f"{name} was killed by signal {-self.exit_code}"
        last_words = (self.stderr.strip() or self.stdout.strip() or "no output").splitlines()[-1]
        return f"{name} exited {self.exit_code}: {last_words[:300]}"

    def as_raw(self) -> RawEntry:
        """The entry that a module's `raw` list holds for this command."""
        text = self.stdout + (f"\n[stderr]\n{self.stderr}" if self.stderr else "")
        return {"source": shlex.join(self.argv), "exit_code": self.exit_code, "text": text}


class RecordedCommand(TypedDict):
    argv: list[str]
    exit_code: int | None
    stdout_file: str
    stderr: str
    cut_short: str


class CaptureIndex(TypedDict, total=False):
    format: int
    commands: list[RecordedCommand]
    login: dict[str, str]
    tool_folders: list[str]


def decode(data: bytes) -> str:
    return data.decode("utf-8-sig", "replace")


class Machine:
    """A node. Paths are always the node's own; under a sysroot they are served from that folder alone."""

    def __init__(self, sysroot: str | None = None, tool_folders: Sequence[str] = ()) -> None:
        self.sysroot = os.path.realpath(sysroot) if sysroot else ""
        if sysroot and not os.path.isdir(self.sysroot):
            raise Unreadable(f"the sysroot {sysroot} is not a folder")
        self.tool_folders = list(tool_folders)
        self._resolved_folders: dict[str, str] = {}
        self.replay = self._open_capture() if sysroot else CaptureIndex()
        """Where the sysroot is a capture, its index. Commands are then answered from it, and nothing is started."""

    def _open_capture(self) -> CaptureIndex:
        if len(inside := glob.glob(f"{glob.escape(self.sysroot)}/capture-*{CAPTURE_INDEX}")) == 1:
            self.sysroot = inside[0].removesuffix(CAPTURE_INDEX)  # The folder that it was unpacked in will do.
        if not self.exists(CAPTURE_INDEX):
            return {}
        try:
            index: CaptureIndex = json.loads(self.read_text(CAPTURE_INDEX))
            self.tool_folders += index["tool_folders"]
        except (ValueError, KeyError, TypeError) as error:
            raise Unreadable(f"{self.sysroot}{CAPTURE_INDEX} is damaged: {error}") from error
        return index

    def _replayed(self, argv: Sequence[str], consume: Callable[[bytes], None] | None) -> Completed:
        """A command that was run several times gives its answers in order, and then keeps to the last."""
        if self.which(argv[0]) is None:
            raise Unreadable(f"{argv[0]} is not installed")
        # Of a copy, since another thread may take its own answer out meanwhile.
        answers = [answer for answer in list(self.replay["commands"]) if answer["argv"] == list(argv)]
        if not answers:
            raise Unreadable(f"`{shlex.join(argv)}` is not in the capture")
        answer = answers[0]
        if answers[1:]:
            self.replay["commands"].remove(answer)
        with open(self.locate(answer["stdout_file"]), "rb") as file:
            output = file.read()
        if consume:
            consume(output)
        text = "" if consume else decode(output)
        return Completed(list(argv), answer["exit_code"], text, answer["stderr"], 0, answer["cut_short"])

    @property
    def simulated(self) -> bool:
        return bool(self.sysroot)

    @property
    def privileged(self) -> bool:
        return self.simulated or os.geteuid() == 0

    def process_environment(self) -> dict[str, str]:
        """The variables of this login. A sysroot has no login, unless it is a capture."""
        return dict(self.replay.get("login", {})) if self.simulated else dict(os.environ)

    def realpath(self, path: str, links_left: int = MAX_LINKS) -> str:
        """Follow links as a chroot would, so that none leads out of the sysroot."""
        if not self.sysroot:
            return os.path.realpath(path)
        folder, _slash, name = path.strip("/").rpartition("/")
        if not name:
            return "/"
        if folder not in self._resolved_folders:
            self._resolved_folders[folder] = self.realpath(folder, links_left)
        resolved = f"{self._resolved_folders[folder].rstrip('/')}/{name}"
        if name in (".", ".."):
            return posixpath.normpath(resolved)
        try:
            target = os.readlink(self.sysroot + resolved)
        except OSError:
            return resolved
        if not links_left:
            raise Unreadable(f"{path}: too many levels of symbolic links")
        return self.realpath(posixpath.join(posixpath.dirname(resolved), target), links_left - 1)

    def locate(self, path: str) -> str:
        """The path by which this process, or a program that it starts, reaches the node's `path`."""
        return self.sysroot + self.realpath(path) if self.sysroot else path

    def exists(self, path: str) -> bool:
        return os.path.exists(self.locate(path))

    def modified_at(self, path: str) -> float:
        try:
            return os.stat(self.locate(path)).st_mtime
        except OSError as error:
            raise Unreadable(f"{path}: {error.strerror}") from error

    def read_bytes(self, path: str) -> bytes:
        try:
            with open(self.locate(path), "rb", buffering=0) as file:
                data = b""
                while len(data) <= MAX_READ_BYTES and (chunk := file.read(max(len(data), 1 << 16))):
                    data += chunk
        except OSError as error:
            raise Unreadable(f"{path}: {error.strerror}") from error
        if len(data) > MAX_READ_BYTES:
            raise Unreadable(f"{path}: larger than {MAX_READ_BYTES >> 20} MiB")
        return data

    def read_text(self, path: str) -> str:
        return decode(self.read_bytes(path))

    def read_value(self, path: str) -> str | None:
        """A one-line sysfs or procfs value, or None where it is absent, refused or blank."""
        try:
            return self.read_text(path).strip() or None
        except Unreadable:
            return None

    def listdir(self, path: str) -> list[str]:
        try:
            return sorted(os.listdir(self.locate(path)))
        except OSError as error:
            raise Unreadable(f"{path}: {error.strerror}") from error

    def glob(self, pattern: str) -> list[str]:
        found = [""]
        for part in pattern.strip("/").split("/"):
            if not set(part) & set("*?["):
                found = [f"{folder}/{part}" for folder in found]
                continue
            folders, found = found, []
            for folder in folders:
                with contextlib.suppress(Unreadable):
                    found += [f"{folder}/{name}" for name in fnmatch.filter(self.listdir(folder or "/"), part)]
        return [path for path in found if self.exists(path)]

    def make_folder(self, path: str, mode: int = 0o755) -> None:
        os.makedirs(self.locate(path), mode, exist_ok=True)

    def write_bytes(self, path: str, data: bytes, mode: int = 0o644) -> None:
        """Replace a file whole or not at all, and durably. Raises OSError."""
        target = os.path.realpath(self.locate(path))
        descriptor, draft = tempfile.mkstemp(dir=os.path.dirname(target), prefix=".draft-")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fchmod(descriptor, mode)
                os.fsync(descriptor)
            os.replace(draft, target)
        except OSError:
            os.unlink(draft)
            raise
        folder = os.open(os.path.dirname(target), os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def remove(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self.locate(posixpath.dirname(path)) + "/" + posixpath.basename(path))

    def free_bytes(self, path: str) -> int:
        usage = os.statvfs(self.locate(path))
        return usage.f_bavail * usage.f_frsize

    def _newest(self, stem: str) -> list[str]:
        """Of the folders STEM-7, STEM-10 and so on, the last release's, if there is any."""
        return sorted(self.glob(f"{stem}-[0-9]*"), key=lambda path: list(map(int, re.findall("[0-9]+", path))))[-1:]

    @functools.cached_property
    def _rocm_prefixes(self) -> list[str]:
        """Current packages put ROCm itself in `core` or `core-N`, and RVS in `extras-N`."""
        core = self.glob("/opt/rocm/core") or self._newest("/opt/rocm/core") or ["/opt/rocm"]
        return [*self._newest("/opt/rocm/extras"), *core]

    def _rvs_variables(self, program: str, inherited: Mapping[str, str]) -> dict[str, str]:
        """RVS in `extras-N` needs what AMD sets in /etc/profile.d, which neither sudo nor a service reads."""
        *extras, core = self._rocm_prefixes
        if not extras or not program.startswith((extras[0], AGFHC_FOLDER)):  # AGFHC starts RVS.
            return {}
        libraries = [self.sysroot + folder for folder in (f"{extras[0]}/lib", f"{core}/lib", f"{core}/lib/llvm/lib")]
        return {
            "ROCM_PATH": inherited.get("ROCM_PATH") or self.sysroot + core,
            "LD_LIBRARY_PATH": ":".join(filter(None, [inherited.get("LD_LIBRARY_PATH"), *libraries])),
        }

    def _search_path(self) -> list[str]:
        packaged = [f"{prefix}/bin" for prefix in self._rocm_prefixes]
        login = [folder for folder in self.process_environment().get("PATH", "").split(":") if folder.startswith("/")]
        return list(dict.fromkeys([*self.tool_folders, *TOOL_FOLDERS, *packaged, *SYSTEM_FOLDERS, *login]))

    def which(self, program: str) -> str | None:
        candidates = [program] if "/" in program else [f"{folder}/{program}" for folder in self._search_path()]
        for candidate in candidates:
            located = self.locate(candidate)
            if os.path.isfile(located) and os.access(located, os.X_OK):
                return candidate
        return None

    def spawn(
        self,
        argv: Sequence[str],
        stdout: int | IO[bytes],
        stderr: int | IO[bytes],
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
    ) -> subprocess.Popen[bytes]:
        """Start a program in a session of its own, with no shell and no input."""
        if self.replay:
            raise Unreadable("a replay starts no program")
        program = self.which(argv[0])
        if program is None:
            raise Unreadable(f"{argv[0]} is not installed")
        folders = [self.sysroot + folder for folder in self._search_path()]
        if self.sysroot:
            folders.append(os.environ.get("PATH", os.defpath))  # Stand-in scripts need an interpreter.
        environment = {**os.environ, "PATH": ":".join(folders), "LC_ALL": "C", **(env or {})}
        environment.update(self._rvs_variables(program, environment))
        try:
            return subprocess.Popen(
                [self.sysroot + program, *argv[1:]],  # Some programs act on the name that they were called by.
                executable=self.locate(program),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env=environment,
                cwd=self.locate(cwd) if cwd else None,
                start_new_session=True,
            )
        except OSError as error:
            raise Unreadable(f"{program} cannot be started: {error.strerror}") from error

    def run(
        self,
        argv: Sequence[str],
        timeout_s: float = 60,
        env: Mapping[str, str] | None = None,
        consume: Callable[[bytes], None] | None = None,
    ) -> Completed:
        """Run a short command. `consume` takes its output piece by piece, in place of `stdout`.

        Raises Unreadable only when the program cannot be started.
        """
        if self.replay:
            return self._replayed(argv, consume)
        started = time.monotonic()
        process = self.spawn(argv, subprocess.PIPE, subprocess.PIPE, env)
        stdout, stderr = bytearray(), bytearray()
        too_slow, cut_short = f"did not answer within {timeout_s:g} s", ""
        with selectors.DefaultSelector() as selector, contextlib.ExitStack() as pipes:
            for pipe, sink in ((process.stdout, consume or stdout.extend), (process.stderr, stderr.extend)):
                if pipe:
                    selector.register(pipes.enter_context(pipe), selectors.EVENT_READ, sink)
            while selector.get_map() and not cut_short:
                time_left = started + timeout_s - time.monotonic()
                for key, _events in selector.select(max(time_left, 0)):
                    if chunk := os.read(key.fd, 1 << 20):
                        key.data(chunk)
                    else:
                        selector.unregister(key.fileobj)
                if len(stdout) + len(stderr) > MAX_READ_BYTES:
                    cut_short = f"printed more than {MAX_READ_BYTES >> 20} MiB"
                elif time_left <= 0:
                    cut_short = too_slow
        try:
            process.wait(0 if cut_short else max(started + timeout_s - time.monotonic(), 1))
        except subprocess.TimeoutExpired:
            cut_short = cut_short or too_slow
            kill_group(process)
        seconds = time.monotonic() - started
        return Completed(
            list(argv), process.returncode, decode(bytes(stdout)), decode(bytes(stderr)), seconds, cut_short
        )


def kill_group(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    # A process stuck inside the driver ignores even SIGKILL, so the wait is bounded.
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(5)
