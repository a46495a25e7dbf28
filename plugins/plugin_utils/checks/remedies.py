"""The commands that remedy texts name. They hold no host name, so that reports can group nodes by cause."""

from __future__ import annotations

_COMMAND = "ansible-playbook instinct.acceptance.remediate -i INVENTORY --limit NODE"
PREPARE = "Run `ansible-playbook instinct.acceptance.prepare -i INVENTORY --limit NODE`"
REBOOT_PENDING = f"Reboot the node, for example with `{_COMMAND} -e acceptance_reboot=true`."


def fixed_by(remedy: str, *variables: str) -> str:
    # The kernel arguments blacklist amdgpu, and one of the OS settings is what loads it.
    remedies = "kernel,os" if remedy == "kernel" else remedy
    extra = [f"acceptance_remedies={remedies}", *variables, *["acceptance_reboot=true"] * (remedy != "os")]
    return f"Run `{_COMMAND} -e {' -e '.join(extra)}`."


def installed_by_prepare(program: str) -> str:
    tarball = ", with AMD's tarball in acceptance_tool_sources" if program == "agfhc" else ""
    return f"{PREPARE}{tarball}. If the node has the program already, name its folder in acceptance_tool_folders."
