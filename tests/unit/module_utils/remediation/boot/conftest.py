import functools
import shutil

import pytest

from extensions.simulator.fleet import write_node
from extensions.simulator.node import Node


@pytest.fixture
def system():
    return "ubuntu"


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    return functools.cache(
        lambda system: write_node(tmp_path_factory.mktemp(system), ["fresh_install_arguments"], os_name=system)
    )


@pytest.fixture
def node(tmp_path, installed, system):
    """Only the folders that matter to a boot loader, which are far quicker to copy than a node is to write."""
    for folder in ("boot", "etc", "proc", "run", "sim", "usr"):
        shutil.copytree(installed(system) / folder, tmp_path / folder, symlinks=True)
    return Node(tmp_path)
