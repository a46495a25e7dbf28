import tarfile

import pytest

from scripts.kernel_messages import main

DRIVER = r"""
#define pr_fmt(fmt) "gpu: " fmt
void f(void) {
    dev_err(adev->dev, "the widget "
        "is stuck at %08x\n", 1);
    dev_warn_ratelimited(adev->dev, "ring %s timeout\n", name);
    pr_warn("lamp %d is dim\n", 1);
    dev_warn(adev->dev, "lookup failed\n");
    dev_info(adev->dev, "all is well\n");
}
"""


@pytest.mark.parametrize("packed", [False, True])
def test_it_lists_what_has_no_category(tmp_path, capsys, packed):
    tree = tmp_path / "linux"
    (tree / "drivers/gpu/drm/amd/amdgpu").mkdir(parents=True)
    (tree / "drivers/gpu/drm/amd/amdgpu/a.c").write_text(DRIVER)
    with tarfile.open(tmp_path / "linux.tar.xz", "w:xz") as archive:
        archive.add(tree, "linux")
    main([str(tmp_path / "linux.tar.xz" if packed else tree)])
    listed, summary = capsys.readouterr()
    assert listed.splitlines() == [
        "silent\t4\tdrivers/gpu/drm/amd/amdgpu/a.c:7\tgpu: lamp 1 is dim",
        "unrecognised\t4\tdrivers/gpu/drm/amd/amdgpu/a.c:8\tamdgpu 0000:05:00.0: amdgpu: lookup failed",
    ]
    assert "amdgpu: 4 formats: 1 driver_error, 1 gpu_hang, 1 silent, 1 unrecognised" in summary


@pytest.mark.parametrize(("name", "words"), [("", "holds none of the kernel's folders"), ("absent", "cannot be read")])
def test_a_wrong_path_is_named(tmp_path, capsys, name, words):
    with pytest.raises(SystemExit):
        main([str(tmp_path / name)])
    assert words in capsys.readouterr().err
