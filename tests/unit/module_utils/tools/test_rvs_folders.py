"""Where RVS is found, and what it is started with."""

from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine

from tests.support import facts_of, findings
from tests.tool_runs import worst_finding

SHOW = '#!/bin/sh\necho "$ROCM_PATH $LD_LIBRARY_PATH"'


def test_rvs_in_an_extras_folder_is_installed_and_finds_its_configurations(node):
    for folder in ("bin/rvs", "share/rocm-validation-suite"):
        (node / f"opt/rocm/extras-7/{folder}").parent.mkdir(parents=True)
        (node / f"opt/rocm/{folder}").rename(node / f"opt/rocm/extras-7/{folder}")
    assert [finding.status for finding in findings("tools.installed", facts_of(node, ["tools"]))] == ["pass"]
    assert worst_finding(node, "rvs.gpup", "mi355x").status == "pass"


def test_the_newest_rvs_and_agfhc_get_the_variables_of_amd_s_login_script(node, monkeypatch):
    for name in ("ROCM_PATH", "LD_LIBRARY_PATH"):
        monkeypatch.delenv(name, raising=False)
    node.remove("opt/rocm/bin/rvs")
    node.write("opt/rocm/core-10.0/.info/version", "10.0.0")
    node.write("opt/rocm/extras-7/bin/rvs", "#!/bin/sh\nexit 1", 0o755)
    for program in ("opt/rocm/extras-10/bin/rvs", "opt/amd/agfhc/agfhc", "usr/bin/other"):
        node.write(program, SHOW, 0o755)
    rvs, agfhc, other = (
        Machine(node.root).run([name]).stdout.replace(node.root, "") for name in ("rvs", "agfhc", "other")
    )
    libraries = "/opt/rocm/extras-10/lib:/opt/rocm/core-10.0/lib:/opt/rocm/core-10.0/lib/llvm/lib"
    assert rvs == agfhc == f"/opt/rocm/core-10.0 {libraries}\n" and other == " \n"
