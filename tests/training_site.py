"""Simulated nodes that have only to train."""

import json

from extensions.simulator.subjects.training import ALONE, IMAGE, TOGETHER

OTHER_TRAFFIC = ("rdma_loopback", "rdma_host", "rdma_gpu", "rccl_pairs", "rccl_groups", "rccl_cluster")


def training_site(site, folder, together=False):
    checks = {check: {"enabled": False} for check in ("rccl.all_reduce", *(f"fabric.{it}" for it in OTHER_TRAFFIC))}
    checks[ALONE], stages = {"requirement": "It trains"}, ["prerequisites", "health", "performance"]
    if together:
        checks[TOGETHER], stages = {"requirement": "They train", "stage": "fabric"}, [*stages, "fabric"]
    (folder / "site.yml").write_text(json.dumps({"extends": "mi355x", "stages": stages, "checks": checks}))
    for variables in site.host_variables.values():
        variables.update(profile=str(folder / "site.yml"), training_image=IMAGE)
    return site
