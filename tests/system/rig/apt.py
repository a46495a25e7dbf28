"""The real apt and dpkg inside a node, with a repository of its own. What they install stays in the node's overlay."""

import re
import shutil
import subprocess
from pathlib import Path

CACHE = Path(__file__).parents[3] / ".cache/apt"
SETTINGS = """Dir::Etc::SourceList "/srv/sources.list"; Dir::Etc::SourceParts "/srv/none"; APT::Sandbox::User "root";
DPkg::Options { "--force-unsafe-io"; "--no-triggers"; }; DPkg::ConfigurePending "false";
#clear DPkg::Pre-Install-Pkgs; #clear DPkg::Post-Invoke; #clear APT::Update::Post-Invoke-Success;
"""


def _output(argv, **options):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def debian_source(package, suite):
    """The upstream archive in Debian's source package. This machine's own apt state is left alone."""
    folder = CACHE / f"{package}-{suite}"
    if not list(folder.glob("*.orig.tar.*z")):
        for partial in ("lists/partial", "archives/partial"):
            (folder / partial).mkdir(parents=True, exist_ok=True)
        mirror = _output(["apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"])
        key = "/usr/share/keyrings/debian-archive-keyring.gpg"
        (folder / "sources.list").write_text(f"deb-src [signed-by={key}] {mirror.split()[0]} {suite} main\n")
        places = {"Etc::SourceList": folder / "sources.list", "Etc::SourceParts": "-", "State": folder, "Cache": folder}
        apt = ["apt-get", "-qq", "-oAPT::Sandbox::User=root", *(f"-oDir::{it}={path}" for it, path in places.items())]
        _output([*apt, "update"])
        _output([*apt, "source", "--download-only", package], cwd=folder)
    return next(folder.glob("*.orig.tar.*z"))


def add_from_debian(repository, packages):
    """Those that this machine lacks, and what they need. A node sees the others already."""
    # The real one would upgrade systemd, which cannot be set up in a node.
    udev = make_package(repository / "libudev-dev.deb", "libudev-dev")
    plan = _output(["apt-get", "--simulate", "--no-install-recommends", "--no-upgrade", "install", udev, *packages])
    (cache := CACHE / "packages").mkdir(parents=True, exist_ok=True)
    for name, version in re.findall(r"^Inst (?!libudev-dev )(\S+) (?:\[\S+\] )?\((\S+)", plan, re.M):
        pattern = f"{name}_{version.replace(':', '%3a')}_*.deb"
        if not list(cache.glob(pattern)):
            _output(["apt-get", "-qq", "-oAPT::Sandbox::User=root", "download", f"{name}={version}"], cwd=cache)
        shutil.copy(next(cache.glob(pattern)), repository)


def make_package(path, name, files=None, depends=""):
    tree = path.with_suffix(".tree")
    control = f"Package: {name}\nVersion: 999\nArchitecture: all\nMaintainer: none\nDescription: a stand-in\n"
    for file, text in {"DEBIAN/control": control + f"Depends: {depends}\n" * bool(depends), **(files or {})}.items():
        (tree / file).parent.mkdir(parents=True, exist_ok=True)
        (tree / file).write_text(text)
        (tree / file).chmod(0o755)
    _output(["dpkg-deb", "--build", tree, path])
    shutil.rmtree(tree)
    return path


def install(node, repository):
    node.remove("usr/bin/apt-get")
    shutil.copytree(repository, node / "srv/repository")
    node.write("srv/repository/Packages", _output(["dpkg-scanpackages", "."], cwd=repository))
    node.write("srv/sources.list", "deb [trusted=yes] file:/srv/repository ./")
    node.write("etc/apt/apt.conf.d/99zz-rig", SETTINGS)
    for folder in ("lib/apt/lists/partial", "cache/apt/archives/partial", "log/apt", "lib/dpkg/updates"):
        (node / "var" / folder).mkdir(parents=True)
    for folder in ("info", "alternatives"):
        shutil.copytree(f"/var/lib/dpkg/{folder}", node / "var/lib/dpkg" / folder)
    shutil.copy("/var/lib/dpkg/status", node / "var/lib/dpkg")
