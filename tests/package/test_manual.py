"""The tutorial and the examples of CONTRIBUTING.md, followed to the letter in a clone."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from extensions.simulator.fleet import write_fleet
from tests.support import ROOT


@pytest.fixture
def clone(tmp_path):
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
    return tmp_path / "clone"


def shell(script, folder):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("ANSIBLE_", "PYTHON"))}
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=env, check=False, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


def test_the_tutorial_prints_what_it_says(clone):
    script, promised = "", []
    for kind, block in re.findall(r"^```(sh|text)\n(.*?)^```", (clone / "docs/tutorial.md").read_text(), re.M | re.S):
        if kind == "sh":
            script += "echo NEXT BLOCK\n" + re.sub(r"# exit status (\d)", r"&& false || [ $? = \1 ]", block)
            promised.append([])
        else:
            promised[-1] += block.splitlines()
    outputs = shell(script, clone).split("NEXT BLOCK")[1:]
    missing = [line for lines, output in zip(promised, outputs, strict=True) for line in lines if line not in output]
    assert missing == [] and any(promised), outputs
    attempts = json.loads((clone / "acceptance-results/verdict.json").read_bytes())["nodes"]["node03"]["attempts"]
    assert ("gpu.ecc", "fail") in [(attempt["id"], attempt["status"]) for attempt in attempts]


def test_the_added_check_and_tool_work(clone):
    guide = (clone / "CONTRIBUTING.md").read_text()
    for name, where, block in re.findall(r"Add to `(\S+)`([^:\n]*):\n\n```\w+\n(.*?)^```", guide, re.M | re.S):
        path = clone / name
        if not path.parent.exists():
            path.parent.mkdir()
            (path.parent / "__init__.py").touch()
        text = path.read_text() if path.exists() else ""
        path.write_text(text.replace("from .", block + "from .", 1) if where else text + block)
    nodes = write_fleet(clone / "build", 1)
    nodes["node01"].write("usr/bin/gpu-spin", '#!/bin/sh\n[ "$2" = 3 ] && echo 900 GFLOPS || echo 1234.5 GFLOPS', 0o755)
    playbook = Path(sys.executable).with_name("ansible-playbook")
    shell(f"{playbook} accept.yml -i build/inventory.yml --skip-tags burn_in -e acceptance_gate=false", clone)
    checks = json.loads((clone / "acceptance-results/verdict.json").read_bytes())["nodes"]["node01"]["checks"]
    found = [(check["id"], check["status"]) for check in checks if check["id"] in ("cpu.sockets", "spin.rate")]
    assert found == [("cpu.sockets", "pass"), ("spin.rate", "fail")]
