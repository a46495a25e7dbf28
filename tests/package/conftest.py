"""The collection as users get it: built, and installed into an empty folder beside nothing but ansible-core."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT


class Installation:
    def __init__(self, folder, programs, source):
        self.folder, self.programs = folder, programs
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("ANSIBLE_", "PYTHON"))}
        self.env.update(ANSIBLE_HOME=str(folder / "home"), ANSIBLE_NOCOLOR="1", PATH=f"{programs}:{os.environ['PATH']}")
        self.run("ansible-galaxy", "collection", "install", source)
        self.collection = folder / "home/collections/ansible_collections/instinct/acceptance"

    def run(self, program, *arguments, succeeds=True, cwd=None):
        done = subprocess.run(
            [self.programs / program, *map(str, arguments)],
            cwd=cwd or self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        assert (done.returncode == 0) == succeeds, done.stdout
        return done.stdout


@pytest.fixture(scope="session")
def tarball(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    build = [Path(sys.executable).with_name("ansible-galaxy"), "collection", "build", "--output-path", folder]
    subprocess.run(build, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return next(folder.glob("*.tar.gz"))


@pytest.fixture
def install(tmp_path):
    return lambda programs, source: Installation(tmp_path, programs, source)


@pytest.fixture
def installed(install, tarball):
    return install(Path(sys.executable).parent, tarball)
