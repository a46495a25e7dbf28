import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT


@pytest.fixture
def node_python():
    python = os.environ.get("NODE_PYTHON") or pytest.skip("NODE_PYTHON does not name a Python 3.9")
    assert subprocess.check_output([python, "-V"], text=True).startswith("Python 3.9.")
    return python


@pytest.mark.parametrize("route", ["tarball", "git"])
@pytest.mark.parametrize("core", ["oldest", "newest"])
def test_simulate_then_accept(install, tarball, node_python, core, route):
    site = install(ROOT / f"build/core-{core}/bin", tarball if route == "tarball" else f"git+file://{ROOT}")
    assert ("core 2.16." in site.run("ansible", "--version")) == (core == "oldest")
    site.run("ansible-playbook", "instinct.acceptance.simulate", "-e", "simulate_dir=fleet simulate_nodes=1")
    python = f"ansible_python_interpreter={node_python}"
    output = site.run("ansible-playbook", "instinct.acceptance.accept", "-i", "fleet/inventory.yml", "-e", python)
    assert json.loads((site.folder / "acceptance-results/verdict.json").read_bytes())["verdict"] == "accepted"
    assert "WARNING]" not in output


def test_all_node_code_loads_on_the_oldest_python_with_nothing_installed(node_python):
    """Redfish is left out: it talks to the BMC from the controller."""
    files = [path for path in (ROOT / "plugins/module_utils").rglob("[!_]*.py") if path.parent.name != "redfish"]
    names = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in files]
    assert len(names) > 20
    subprocess.run([node_python, "-BSc", f"import {', '.join(names)}"], cwd=ROOT, check=True)


def test_every_plugin_and_role_is_documented(installed):
    for kind, pattern in (
        ("module", "plugins/modules/*.py"),
        ("inventory", "plugins/inventory/*.py"),
        ("filter", "plugins/filter/*.py"),
        ("role", "roles/*"),
    ):
        names = [f"instinct.acceptance.{path.stem}" for path in installed.collection.glob(pattern)]
        output = installed.run("ansible-doc", "--json", "-t", kind, *names)
        pages = json.loads(output[output.index("{") :])
        assert sorted(pages) == sorted(names)
        assert all(page.get("doc") or page.get("entry_points") for page in pages.values())
    assert [role.name for role in installed.collection.glob("roles/*") if not (role / "README.md").exists()] == []


def test_validate_modules(installed):
    import ansible_test

    validator = Path(ansible_test.__file__).parent / "_util/controller/sanity/validate-modules"
    installed.env.update(PYTHONPATH=str(validator), ANSIBLE_COLLECTIONS_PATH=str(installed.folder / "home/collections"))
    modules = sorted(
        path.relative_to(installed.collection) for path in installed.collection.glob("plugins/modules/*.py")
    )
    version = json.loads((installed.collection / "MANIFEST.json").read_bytes())["collection_info"]["version"]
    collection = ["--collection", "ansible_collections/instinct/acceptance", "--collection-version", version]
    output = installed.run(
        "python", validator / "validate.py", "--arg-spec", *collection, *modules, cwd=installed.collection
    )
    assert "plugins/modules" not in output


def test_the_sanity_tests_that_work_offline(installed):
    # These fetch a pip bootstrap script. ruff, ansible-lint and the tests above cover their ground.
    online = (
        "ansible-doc",
        "changelog",
        "import",
        "pep8",
        "pylint",
        "runtime-metadata",
        "validate-modules",
        "yamllint",
    )
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    skips = [word for test in online for word in ("--skip-test", test)]
    output = installed.run("ansible-test", "sanity", "--local", "--python", python, *skips, cwd=installed.collection)
    assert output.count("Running sanity test") >= 15
