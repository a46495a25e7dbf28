"""What RCCL is told about a node's NICs unless the site says otherwise.

The variables are those with which AMD's Cluster Validation Suite measures each make of NIC.
"""

from __future__ import annotations

from collections import Counter

from ...module_utils.base.network_facts import BROADCOM, LOSSLESS_DSCP, NVIDIA, POLLARA
from ...module_utils.collect.nics import NicFacts
from ...module_utils.tools.fabric.params import Rail

ANY_NIC = {"NCCL_IB_TIMEOUT": "30"}
BY_VENDOR = {
    POLLARA: {
        "IONIC_LOCKFREE": "all",
        "NCCL_DMABUF_ENABLE": "0",
        "NCCL_GDR_FLUSH_DISABLE": "1",
        "NCCL_IB_USE_INLINE": "1",
        "NCCL_NET_OPTIONAL_RECV_COMPLETION": "1",
    },
    BROADCOM: {"NCCL_DMABUF_ENABLE": "1", "NCCL_CUMEM_ENABLE": "1"},
    NVIDIA: {"NCCL_DMABUF_ENABLE": "1"},
}


def fallback_variables(facts: NicFacts, rails: list[Rail]) -> dict[str, str]:
    nics = [facts["nics"][rail["device"]] for rail in rails]
    if not nics:
        return {}
    ((vendor, link_layer), _count), *_others = Counter(
        (nic["vendor_id"] or "", nic["link_layer"]) for nic in nics
    ).most_common()
    variables = {**ANY_NIC, **BY_VENDOR.get(vendor, {})}
    if link_layer == "Ethernet" and vendor in LOSSLESS_DSCP:
        variables["NCCL_IB_TC"] = str(4 * LOSSLESS_DSCP[vendor])
    if vendor == POLLARA and (plugin := facts.get("rccl_plugin")):
        variables["NCCL_NET_PLUGIN"] = plugin
    return variables
