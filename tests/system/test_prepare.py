"""prepare.yml over ssh and sudo, with the real apt and a real build of Debian's source of perftest."""

import json
import os
import subprocess

from extensions.simulator.standin import launcher
from extensions.simulator.subjects.host import write_os_release
from tests.system.rig import apt
from tests.system.rig.mpi import CACHE

PREFIX = "opt/instinct-acceptance"
HIP_HEADERS = CACHE / "instinct-acceptance/hip-toolchain/include"
TO_BUILD = ("autoconf", "automake", "libtool", "libibverbs-dev", "librdmacm-dev", "libibumad-dev", "libpci-dev")
# HIP's real headers, and a library in which there is no GPU.
HIP_CALLS = ("Free", "Malloc", "SetDevice", "GetDeviceCount", "GetDevicePropertiesR0600")
RPM_TOOLS = ("dnf", "zypper", "rpm", "createrepo-c")
MAKE_RPMS = r"""apt-get -qq update
apt-get -qq install --no-install-recommends {tools}
echo '%_dbpath /var/lib/rpm' >/root/.rpmmacros
mkdir -p /etc/dnf/vars; echo 9 >/etc/dnf/vars/releasever
rpm_of() {{
    printf "Name: $1\nVersion: 1\nRelease: 1\nSummary: s\nLicense: none\nAutoReq: no\n" >/srv/spec
    printf "$2\n%%description\ns\n$3\n" >>/srv/spec
    rpmbuild -bb --quiet --define '_rpmdir /srv/rpms' /srv/spec
}}
rpm_of base '' %%files
rpm -i /srv/rpms/*/base-*.rpm  # zypper cannot read an empty database.
rpm_of rdma-core '' %%files
rpm_of libibverbs-utils 'Requires: rdma-core' %%files
rvs=/opt/rocm/bin/rvs
rpm_of rocm-validation-suite '' "%%install\ninstall -D /srv/rvs %%{{buildroot}}$rvs\n%%files\n$rvs"
createrepo_c /srv/rpms
"""


def with_real_apt_and_hip(folder):
    (repository := folder / "repository").mkdir()
    apt.add_from_debian(repository, TO_BUILD)
    apt.make_package(repository / "rdma-core.deb", "rdma-core")
    apt.make_package(repository / "ibverbs-utils.deb", "ibverbs-utils", depends="rdma-core")
    source = "".join(f"int hip{name}(void) {{ return 100; }}\n" for name in HIP_CALLS)
    library = folder / "libamdhip64.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=source.encode(), check=True)

    def prepare(node):
        apt.install(node, repository)
        node.write(f"opt/rocm/lib/{library.name}", library.read_bytes())
        for header in HIP_HEADERS.rglob("*.h"):
            node.write(f"opt/rocm/include/{header.relative_to(HIP_HEADERS)}", header.read_bytes())
        node.write("usr/local/bin/gcc", '#!/bin/sh\nexec /usr/bin/gcc "$@" -O0', 0o755)  # It builds far sooner.
        node.remove("usr/bin/ibv_devinfo")
        node.set_knobs("fabric", perftest_offers=[])  # As the distribution's own.

    return prepare


def test_real_dnf_and_zypper_install_and_remove_and_are_kept_from_the_verbs_library(start_rig, tmp_path):
    (repository := tmp_path / "repository").mkdir()
    apt.add_from_debian(repository, RPM_TOOLS)

    def prepare(node):
        apt.install(node, repository)
        for path in ("usr/bin/dnf", "usr/bin/zypper", "usr/bin/ibv_devinfo", "opt/rocm/bin/rvs", "usr/sbin/lldpcli"):
            node.remove(path)
        node.write("srv/rvs", launcher("/usr/bin/python3", "rvs", "opt/rocm/bin/rvs"), 0o755)
        node.write("srv/make-rpms", MAKE_RPMS.format(tools=" ".join(RPM_TOOLS)))
        for folder in ("yum.repos.d", "zypp/repos.d"):
            node.write(f"etc/{folder}/own.repo", "[own]\nname=own\nbaseurl=file:///srv/rpms\ngpgcheck=0\nautorefresh=1")

    rig = start_rig(2, prepare=prepare)
    for node, (system, like) in zip(rig.nodes.values(), (("rhel", "fedora"), ("sles", "suse"))):
        node.ssh("sudo bash -e /srv/make-rpms")
        write_os_release(node, system, system, like, "9.6", "9.6")
    rig["node01"].write("etc/redhat-release", "Red Hat Enterprise Linux release 9.6 (Plow)")
    rig.write_inventory({"acceptance_profile": "mi355x-2026-07"})
    run = rig.play("prepare.yml")
    assert run.returncode == 0, run.output
    assert "libibverbs-utils was left out: it would bring rdma-core" in " ".join(run.output.split())
    for node in rig.nodes.values():
        installed = node.ssh("sudo rpm -qa --qf '%{name} '").stdout.split()
        assert sorted(installed) == ["base", "rocm-validation-suite"], run.output
    run = rig.play("prepare.yml", prepare_state="absent")
    assert run.returncode == 0 and not any(node.exists("opt/rocm/bin/rvs") for node in rig.nodes.values()), run.output


def test_perftest_is_built_once_with_rocm_and_runs_on_both_nodes(start_rig, tmp_path):
    fresh = ["rvs_missing", "agfhc_missing"]
    rig = start_rig(2, {"node01": fresh, "node02": fresh}, prepare=with_real_apt_and_hip(tmp_path))
    rvs = {"opt/rocm/bin/rvs": launcher("/usr/bin/python3", "rvs", "opt/rocm/bin/rvs")}
    sources = {
        "perftest": str(apt.debian_source("perftest", "trixie")),
        "rvs": str(apt.make_package(tmp_path / "rvs.deb", "rocm-validation-suite", rvs)),
        "agfhc": str(rig.folder / "fleet/sources/agfhc.tar.gz"),
    }
    rig.write_inventory({"acceptance_tool_sources": sources, "acceptance_profile": "mi355x-2026-07"})
    run = rig.play("prepare.yml")
    assert run.returncode == 0, run.output
    assert "ibverbs-utils was left out: it would bring rdma-core" in " ".join(run.output.split())

    (builder,) = [name for name, node in rig.nodes.items() if node.exists(f"{PREFIX}/logs/perftest.log")]
    for node in rig.nodes.values():
        refusal = node.ssh(f"/{PREFIX}/perftest/bin/ib_write_bw --help", check=False)
        assert "--use_rocm=<rocm device id>" in refusal.stdout
        assert node.read_json(f"{PREFIX}/installed.json")["tools"]["perftest"]["built_on"] == builder
        assert node.ssh("dpkg -s rocm-validation-suite") and node.ssh("dpkg -s rdma-core", check=False).returncode

    again = rig.play("prepare.yml")
    assert again.returncode == 0 and again.output.count("changed=0 ") == 2, again.output

    run = rig.play("accept.yml", "--tags", "prerequisites")
    (reading,) = (it for it in rig.results.glob("runs/*/nodes/node02/*-inventory.json"))
    assert f"/{PREFIX}/perftest/bin/ib_write_bw" in json.dumps(json.loads(reading.read_bytes())), run.output
    assert "tools.installed" not in rig.not_passed("node02")

    run = rig.play("prepare.yml", prepare_state="absent")
    assert run.returncode == 0, run.output
    for node in rig.nodes.values():
        assert not any(os.path.lexists(node / path) for path in (PREFIX, "opt/amd/agfhc", "opt/rocm/bin/rvs"))
