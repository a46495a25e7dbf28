"""Starts the runner so that it outlives the connection. Ansible deletes a module's code, so the job gets a copy."""

from __future__ import annotations

import io
import os
import subprocess
import sys
import zipfile

from ..base.job_store import LOGIN_VARIABLES, JobStore
from ..base.machine import Unreadable
from ..base.processes import JOB_MARK

PACKAGE = __name__.rsplit(".", 2)[0]
BOOTSTRAP = (
    "import os, sys; os.dup2(os.open(sys.argv[1] + '/runner.log', os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), 2); "
    "sys.path.insert(0, sys.argv[1] + '/runner.zip'); from acceptance_node.jobs.runner import main; main(*sys.argv[2:])"
)
DETACH = "import os\nif os.fork(): os._exit(0)\n"
# RefuseManualStop keeps needrestart, which follows unattended upgrades, from restarting a burn-in.
PROPERTIES = ("LimitMEMLOCK=infinity", "LimitNOFILE=1048576", "TasksMax=infinity", "RefuseManualStop=yes")
SINCE_SYSTEMD_243 = ("OOMPolicy=continue",)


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
                archive.writestr(f"{path}.py", module.__loader__.get_source(name))  # type: ignore[union-attr]
    return buffer.getvalue()


def launch(store: JobStore, job_id: str) -> None:
    machine, folder = store.machine, store.folder(job_id)
    machine.write_bytes(f"{folder}/runner.zip", runner_archive(), 0o600)
    arguments = [machine.locate(folder), job_id, machine.sysroot, store.root]
    if _start_unit(store, job_id, [sys.executable, "-ISc", BOOTSTRAP, *arguments]):
        return
    subprocess.run(
        [sys.executable, "-ISc", DETACH + BOOTSTRAP, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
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
    # A unit inherits nothing. The login's variables may hold a password, so they stay off its command line.
    login = machine.process_environment()
    store.write(f"{store.folder(job_id)}/{LOGIN_VARIABLES}", login)
    to_start_python = {name: login[name] for name in ("LD_LIBRARY_PATH",) if name in login}
    for properties in ((*PROPERTIES, *SINCE_SYSTEMD_243), PROPERTIES):
        completed = machine.run(
            [
                "systemd-run",
                f"--unit=instinct-acceptance-{job_id}",
                "--description=Instinct acceptance tests",
                "--collect",
                "--quiet",
                *(f"--property={setting}" for setting in properties),
                *(f"--setenv={name}={value}" for name, value in {**to_start_python, JOB_MARK: job_id}.items()),
                *command,
            ]
        )
        if completed.cut_short:  # The unit may yet start, so a second runner must not.
            raise Unreadable(completed.problem)
        if not completed.problem:
            return True
    return False
