"""Starts the runner so that it outlives the connection. Ansible deletes a module's code, so the job gets a copy."""

from __future__ import annotations

import io
import os
import subprocess
import sys
import zipfile

from ..machine import Unreadable
from .processes import JOB_MARK
from .store import JobStore

PACKAGE = __name__.rsplit(".", 2)[0]
BOOTSTRAP = (
    "import sys; sys.path.insert(0, sys.argv[1]); from acceptance_node.jobs.runner import main; main(*sys.argv[2:])"
)
DETACH = "import os\nif os.fork(): os._exit(0)\n"


def runner_archive() -> bytes:
    """All of our node code that is loaded now, which includes all that the runner imports."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, module in list(sys.modules.items()):
            if name != PACKAGE and not name.startswith(PACKAGE + "."):
                continue
            path = "acceptance_node" + name[len(PACKAGE) :].replace(".", "/")
            if hasattr(module, "__path__"):
                archive.writestr(f"{path}/__init__.py", "")
            else:
                archive.writestr(f"{path}.py", module.__loader__.get_data(module.__file__))  # type: ignore[union-attr]
    return buffer.getvalue()


def launch(store: JobStore, job_id: str) -> None:
    machine, folder = store.machine, store.folder(job_id)
    machine.write_bytes(f"{folder}/runner.zip", runner_archive(), 0o600)
    arguments = [machine.locate(f"{folder}/runner.zip"), job_id, machine.sysroot]
    log = machine.locate(f"{folder}/runner.log")
    if _start_unit(store, job_id, [sys.executable, "-ISc", BOOTSTRAP, *arguments]):
        return
    with open(log, "ab") as output:
        subprocess.run(
            [sys.executable, "-ISc", DETACH + BOOTSTRAP, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env={**os.environ, JOB_MARK: job_id},
            cwd="/",
            start_new_session=True,
            check=False,
        )


def _start_unit(store: JobStore, job_id: str, command: list[str]) -> bool:
    """A unit is outside the login session, which logind may kill at logout."""
    machine = store.machine
    if not (machine.privileged and machine.exists("/run/systemd/system") and machine.which("systemd-run")):
        return False
    login = machine.process_environment()
    passed_on: dict[str, str] = {
        name: login[name] for name in ("PATH", "HOME", "USER", "LD_LIBRARY_PATH") if name in login
    }
    passed_on[JOB_MARK] = job_id
    completed = machine.run(
        [
            "systemd-run",
            f"--unit=instinct-acceptance-{job_id}",
            "--description=Instinct acceptance tests",
            "--collect",
            "--quiet",
            "--property=LimitMEMLOCK=infinity",
            "--property=LimitNOFILE=1048576",
            "--property=TasksMax=infinity",
            "--property=OOMPolicy=continue",
            *(f"--setenv={name}={value}" for name, value in passed_on.items()),
            *command,
        ]
    )
    if completed.cut_short:  # The unit may yet start, so a second runner must not.
        raise Unreadable(completed.problem)
    return not completed.problem
