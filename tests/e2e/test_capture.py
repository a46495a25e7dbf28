import tarfile

from extensions.simulator.fleet import write_fleet
from tests.support import run_playbook


def test_the_playbook_writes_one_file_for_each_node(tmp_path):
    write_fleet(tmp_path, 1, {"node01": ["gpu_hot"]})
    run = run_playbook(
        "playbooks/capture.yml", tmp_path / "inventory.yml", tmp_path / "no", capture_dir=f"{tmp_path}/c"
    )
    assert run.passed and not (tmp_path / "no").exists(), run.output
    with tarfile.open(tmp_path / "c/node01.tar.gz") as archive:
        archive.extractall(tmp_path / "x", filter="data")
    (folder,) = (tmp_path / "x").iterdir()
    arguments = ("replay,", tmp_path / "results", "-c local --tags health")
    assert run_playbook("accept.yml", *arguments, acceptance_sysroot=str(folder)).status("replay", "gpu.idle") == "fail"
