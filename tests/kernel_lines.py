"""Random kernel command lines, and a model of the kernel's handlers that shares no code with the collection."""

from hypothesis import strategies as st

WANTED = {
    "pci=realloc=off": {"realloc": "off"},
    "pci=bfsort": {"bfsort": True},
    "iommu=pt": {"passthrough": True, "iommu off": False, "amd_iommu off": False},
    "numa_balancing=disable": {"numa": "disable"},
    "modprobe.blacklist=amdgpu": {"amdgpu blacklisted": True},
    "intel_iommu=on": {"intel": "on", "iommu off": False},
}
MI355X = list(WANTED)[:5]
_LISTS = {
    "pci": ["realloc", "realloc=on", "realloc=off", "bfsort", "nobfsort", "noaer", "hpiosize=4K"],
    "iommu": ["pt", "nopt", "off", "nomerge"],
    "amd_iommu": ["off", "force_isolation"],
    "intel_iommu": ["on", "off", "sm_on"],
    "modprobe.blacklist": ["amdgpu", "nouveau", "ast"],
}
_TOKENS = ["quiet", "console=tty0", "console=ttyS0,115200", "hugepagesz=1G", "hugepages=4", "module_blacklist=x"]
_TOKENS += ["numa_balancing=enable", "numa-balancing=enable", "numa_balancing=disable", "numa_balancing=0"]
_TOKENS += ["iommu.passthrough=0", "iommu.passthrough=1"]


def lines(noise=False):
    tokens = st.sampled_from(_TOKENS)
    for key, members in _LISTS.items():
        tokens |= st.lists(st.sampled_from(members), min_size=1, max_size=3).map(
            lambda m, key=key: f"{key}={','.join(m)}"
        )
    if noise:
        tokens |= st.sampled_from(["--", 'x="a iommu=off"', '"iommu=nopt"', 'pci="noaer,realloc"'])
        tokens |= (
            st.text(alphabet='xy=,"\t$', max_size=5).map("z{}".format).filter(lambda text: text.count('"') % 2 == 0)
        )
    endings = st.sampled_from(["", "", ' z="never closed'] if noise else [""])
    return st.builds(lambda words, ending: " ".join(words) + ending, st.lists(tokens, max_size=10), endings)


def _tokens(line):
    token, quoted = "", False
    for character in line.rstrip():
        quoted ^= character == '"'
        if character in " \t" and not quoted:
            yield token
            token = ""
        else:
            token += character
    yield token


def kernel_state(line):
    state = dict.fromkeys(["realloc", "bfsort", "passthrough", "numa", "intel"])
    state |= {"iommu off": False, "amd_iommu off": False, "amdgpu blacklisted": False, "others": []}
    effects = {
        "pci=realloc": ("realloc", "on"),
        "pci=realloc=on": ("realloc", "on"),
        "pci=realloc=off": ("realloc", "off"),
        "pci=bfsort": ("bfsort", True),
        "pci=nobfsort": ("bfsort", False),
        "iommu=pt": ("passthrough", True),
        "iommu=nopt": ("passthrough", False),
        "iommu.passthrough=1": ("passthrough", True),
        "iommu.passthrough=0": ("passthrough", False),
        "iommu=off": ("iommu off", True),
        "amd_iommu=off": ("amd_iommu off", True),
        "intel_iommu=on": ("intel", "on"),
        "intel_iommu=off": ("intel", "off"),
        "numa_balancing=enable": ("numa", "enable"),
        "numa_balancing=disable": ("numa", "disable"),
        "modprobe.blacklist=amdgpu": ("amdgpu blacklisted", True),
    }
    tokens = [token for token in _tokens(line) if token]
    end = tokens.index("--") if "--" in tokens else len(tokens)
    for token in tokens[:end]:
        key, _equals, value = token.replace('"', "").partition("=")
        key = key.replace("-", "_")
        for member in value.split(",") if key in _LISTS else [value]:
            if f"{key}={member}" in effects:
                state.update([effects[f"{key}={member}"]])
            else:
                state["others"].append((key, member))
    return {**state, "init": tokens[end:]}
