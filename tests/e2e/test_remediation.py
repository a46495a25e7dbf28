import json

from extensions.simulator import bmc
from extensions.simulator.fleet import write_fleet
from extensions.simulator.subjects.firmware_setup import STATE, fit_bmc
from tests.node_files import snapshot
from tests.support import run_playbook


def remediate(folder, playbook="remediate.yml", arguments="", **variables):
    return run_playbook(playbook, folder / "fleet/inventory.yml", folder / "results", arguments, **variables)


def reboots(nodes):
    return [len(node.calls("reboot")) for node in nodes.values()]


def test_the_roll_skips_a_busy_node_and_stops_at_the_first_node_that_comes_back_wrong(tmp_path):
    wrong = ["cmdline_overridden"]
    faults = {"node01": [*wrong, "gpu_busy"], "node02": wrong, "node03": wrong, "node04": wrong, "node05": wrong}
    nodes = write_fleet(tmp_path / "fleet", 5, faults)
    nodes["node02"].write("run/ostree-booted", "")
    nodes["node04"].set_knobs("grub", boots_elsewhere=True)
    before = snapshot(nodes["node05"])
    run = remediate(tmp_path, acceptance_reboot=True, acceptance_remedies="kernel")
    assert not run.passed and "image-based system" in run.output
    assert "did not come back right, so no other is rebooted: iommu=pt is overridden" in run.output
    assert reboots(nodes) == [0, 0, 1, 1, 0] and snapshot(nodes["node05"]) == before


def test_a_node_in_service_is_not_rebooted_and_no_playbook_that_reads_it_loads_the_driver(tmp_path):
    nodes = write_fleet(tmp_path / "fleet", 1, {"node01": ["cmdline_overridden", "driver_unloaded"]})
    names = ("capture", "accept", "remediate")
    (every := tmp_path / "all.yml").write_text(
        json.dumps([{"import_playbook": f"instinct.acceptance.{it}"} for it in names])
    )
    variables = {"acceptance_reboot": True, "acceptance_remedies": "kernel", "acceptance_gate": False}
    run = remediate(tmp_path, every, acceptance_in_service=True, capture_dir=str(tmp_path), **variables)
    assert "not rebooted: acceptance_in_service is set for it" in run.output
    assert reboots(nodes) == [0] and not nodes["node01"].calls("modprobe")
    assert (tmp_path / "node01.tar.gz").exists() and run.status("node01", "gpu.driver") == "fail"


def test_one_reboot_serves_bios_and_kernel_and_no_output_or_record_holds_the_password(tmp_path):
    nodes = write_fleet(tmp_path / "fleet", 2, {"node01": ["cmdline_overridden"]})
    good, locked = nodes.values()
    fit_bmc(good, "dell", as_delivered=True)
    fit_bmc(locked, "hpe")
    both = tmp_path / "both.yml"
    accept = {"import_playbook": "instinct.acceptance.accept", "vars": {"acceptance_stages": "prerequisites"}}
    both.write_text(json.dumps([{"import_playbook": "instinct.acceptance.remediate"}, accept]))
    (tmp_path / "fleet/host_vars").mkdir()
    with bmc.serving(good) as login, bmc.serving(locked) as other:
        for node, variable in ((good, login), (locked, {**other, "password": "mistyped-pa55word"})):
            (tmp_path / f"fleet/host_vars/{node.name}.json").write_text(json.dumps({"acceptance_bmc": variable}))
        overrides = {"bios.redfish": {"ten_bit_tags": "any"}}
        run = remediate(tmp_path, both, "-vvvv --diff", acceptance_reboot=True, acceptance_overrides=overrides)
    assert "the password of user 'operator' was refused" in run.output
    assert reboots(nodes) == [1, 0]
    current = good.read_json(STATE)["current"]
    assert (current["DfCState"], current["LogicalProc"]) == ("Disabled", "Enabled")  # Advice was not asked for.
    assert (run.status("node01", "kernel.cmdline"), run.status("node01", "bios.redfish")) == ("pass", "warn")
    stored = b"".join(path.read_bytes() for path in run.folder.rglob("*") if path.is_file())
    assert b"DfCState" in stored and b"pa55word" not in stored and "pa55word" not in run.output
