"""Runs inside a node, as one of the simulator's programs: starts AMD's CLI with the node in place of this machine."""

import ctypes
import pathlib
import runpy
import sys

HARDWARE_PATHS = ("/sys/", "/dev/", "/proc/")


def show_node_to_pathlib(node):
    """The CLI looks for its drivers through pathlib."""

    def redirect(name):
        original = getattr(pathlib.Path, name)

        def on_node(path, *arguments, **options):
            return original(node / str(path) if str(path).startswith(HARDWARE_PATHS) else path, *arguments, **options)

        setattr(pathlib.Path, name, on_node)

    if node.root != "/":
        redirect("exists")
        redirect("read_text")


def amd_smi(node, argv):
    from amd_smi_library import SharedObject

    load = ctypes.CDLL
    library = SharedObject(node)
    ctypes.CDLL = lambda name, *arguments, **options: (
        library if "libamd_smi" in str(name) or "librocm-core" in str(name) else load(name, *arguments, **options)
    )
    show_node_to_pathlib(node)
    cli = node.path("opt/rocm/libexec/amdsmi_cli")
    sys.path.insert(0, cli)
    sys.argv = argv
    import amdsmi_helpers

    # It hides the bare-metal subcommands when /proc/cpuinfo names a hypervisor, as that of a CI machine does.
    amdsmi_helpers.open = lambda path, *arguments, **options: open(  # noqa: SIM115
        node.path(path) if path == "/proc/cpuinfo" else path, *arguments, **options
    )
    runpy.run_path(f"{cli}/amdsmi_cli.py", run_name="__main__")
    return 0


PROGRAMS = {"opt/rocm/bin/amd-smi": amd_smi}
