"""The commands of Docker and Podman, which take the same options."""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator

from .result import RankOrder

ENGINES = ("docker", "podman")
ANSWER_S = 60
# As AMD runs the image, but with no log that grows for a day, and without Podman's limit of 2,048 threads.
OPTIONS = (
    *("--rm", "--interactive", "--pull=never", "--log-driver=none", "--privileged", "--network=host", "--ipc=host"),
    *("--pids-limit=-1", "--ulimit=memlock=-1:-1", "--ulimit=nofile=65535:65535", "--entrypoint=python3"),
)
# These must match the NIC's kernel driver. mlx5's works with any, and the host's may not load beside the image's verbs.
PROVIDERS = ("bnxt_re", "ionic")
HOST_LIBRARIES = ("usr/local/lib", "usr/local/lib/x86_64-linux-gnu", "usr/local/lib64", "usr/lib/x86_64-linux-gnu")
IMAGE_LIBRARIES = "/usr/lib/x86_64-linux-gnu"


class NotStarted(Exception):
    pass


def find_image(order: RankOrder) -> tuple[str, str]:
    """The engine that has the image, and the image's id. Nothing is pulled."""
    names, answers = [order["runtime"]] if order["runtime"] else ENGINES, []
    for engine in filter(None, (shutil.which(name, path=":".join(order["folders"])) for name in names)):
        command = [engine, "image", "inspect", "--format={{.Id}}", str(order["image"])]
        try:
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=ANSWER_S)
        except subprocess.TimeoutExpired:
            answers.append(f"{os.path.basename(engine)} did not answer within {ANSWER_S} s")
            continue
        if done.returncode == 0 and done.stdout.strip():
            return engine, done.stdout.split()[0].removeprefix("sha256:")
        answers.append(f"{os.path.basename(engine)} does not offer {order['image']}: {done.stderr.strip()[-200:]}")
    raise NotStarted("; ".join(answers) or f"{' or '.join(names)} is not installed")


def verbs_mounts(root: str) -> Iterator[str]:
    """The host's own providers, in the places where the image's libibverbs looks."""
    folders = [f"{glob.escape(root)}{folder}" for folder in (*HOST_LIBRARIES, "usr/lib64")]
    for name in PROVIDERS:
        patterns = [f"{folder}{below}/lib{name}-rdmav*.so" for below in ("", "/libibverbs") for folder in folders]
        if provider := next((path for it in patterns for path in sorted(glob.glob(it)) if os.path.exists(path)), None):
            real = os.path.realpath(provider)
            yield f"{real}:{IMAGE_LIBRARIES}/libibverbs/{os.path.basename(provider)}"
            if name == "ionic":  # RCCL also opens it by this name.
                yield f"{real}:{IMAGE_LIBRARIES}/libionic.so.1"
            if os.path.exists(entry := f"{root}etc/libibverbs.d/{name}.driver"):
                yield f"{entry}:/etc/libibverbs.d/{name}.driver"


def run_command(order: RankOrder, engine: str, image_id: str, variables: Iterable[str]) -> list[str]:
    """Up to the arguments of Python. The variables' values come from the engine's environment."""
    mounts = [*(verbs_mounts(order["root"]) if order["hostnames"] else ()), *order["mounts"]]
    by_target = {mount.rpartition(":")[2]: f"--volume={mount}:ro" for mount in mounts}
    passed = (f"--env={name}" for name in sorted(variables))
    return [engine, "run", f"--name={order['name']}", *OPTIONS, *by_target.values(), *passed, image_id]


def remove(order: RankOrder, engine: str) -> None:
    with contextlib.suppress(subprocess.TimeoutExpired):
        command = [engine, "rm", "--force", order["name"]]
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=ANSWER_S, start_new_session=True)
