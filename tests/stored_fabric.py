"""The fabric job of a stored fleet: a real pair's measurements, repeated on the sets that the product would choose."""

import json
import random

from ansible_collections.instinct.acceptance.plugins.module_utils.tools.fabric.mesh import mesh_pairs
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.fabric.pairing import Pairing
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.fabric.params import Method
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.fabric.rccl_tests import sets_of
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict.fabric_plan import shares_of

HEAD_ONLY = "-fabric-step+"
PLACEMENTS = ("in_place", "out_of_place")


def scaled(run, speed):
    """Of one RCCL run."""
    if "rows" not in run:
        return run

    def faster(half):
        return {**half, "busbw_gbps": round(half["busbw_gbps"] * speed, 2)}

    return {**run, "rows": [{**row, **{name: faster(row[name]) for name in PLACEMENTS}} for row in run["rows"]]}


def _steps_in(source):
    """By check. An original that took part was the head node of its pair."""
    results = (json.loads(text)["data"] for name, text in source.evidence.items() if HEAD_ONLY in name)
    steps = {result["params"]["check"]: result for result in results}
    if not all(trial["good"] for result in steps.values() for trial in result["trials"]):
        raise ValueError("a fault that shows in the fabric's own tests cannot be copied")
    return steps


def _rounds_of_pairs(hosts):
    pairing, number = Pairing(), 1
    while pairs := pairing.next_round(hosts):
        for pair in pairs:
            pairing.add(pair, True)
            yield list(pair), {"round": number}
        number += 1


class StoredFabric:
    """`sources` has each host's `Original`. Without that stage in them, this changes nothing."""

    def __init__(self, sources, groups, noise, seed):
        steps = {source: _steps_in(source) for source in set(sources.values())}
        self.members, self.groups = [host for host, source in sources.items() if steps[source]], groups
        self.chance, self.noise, self.results, self.shares = random.Random(seed), noise, {}, {}
        if len(self.members) == 1:
            raise ValueError("a stored fabric job needs two nodes")
        self.head = next(iter(self.members), None)
        for check, result in (steps[sources[self.head]] if self.head else {}).items():
            self.job_id, trials = result["step_id"].rpartition(".")[0], list(self._trials(result))
            self.results[check] = {**result, "trials": trials}
            self.shares[check] = shares_of({"id": result["step_id"], "request": {}}, trials)

    def _sets(self, params):
        hosts = self.members
        if params["test"] == Method.LAUNCH:
            partners = {name: other for pair, _round in _rounds_of_pairs(hosts) for name, other in (pair, pair[::-1])}
            return [([host], {"mpi_partner": partners[host]}) for host in hosts]
        if params["test"] == Method.MESH:
            return [(pair, {}) for pair in mesh_pairs(hosts)]
        if params["test"] == Method.RCCL_SETS:
            groups = {host: self.groups[host] if params["by_group"] else "" for host in hosts}
            return [(members, {}) for members in sets_of(hosts, groups, None)[0]]
        return [([host], {}) for host in hosts] if params.get("loopback") else _rounds_of_pairs(hosts)

    def _trials(self, result):
        real = result["trials"][0]
        for number, (members, more) in enumerate(self._sets(result["params"]), 1):
            trial = {**real, **more, "members": members, "folder": f"{real['folder'].rpartition('/')[0]}/{number}"}
            if "rows" in real:
                # Only upwards, since the real figure is near the limit.
                trial = scaled(trial, 1 + abs(self.chance.gauss(0, self.noise)))
                trial |= {"nodes": len(members), "rank_count": real["rank_count"] // real["nodes"] * len(members)}
                trial["host_environments"] = dict.fromkeys(members, real["host_environments"]["node01"])
            yield trial

    def keeps(self, host, name):
        return host == self.head or HEAD_ONLY not in name

    def evidence_of(self, host, texts):
        """`texts` are that node's copies of its original's, by file name."""
        return {name: self._in_this_job(host, name, text) for name, text in texts.items() if self.keeps(host, name)}

    def _in_this_job(self, host, name, text):
        if not any(kind in name for kind in (HEAD_ONLY, "-trials-", "-fabric-plan")):
            return text
        document = json.loads(text)
        data, check = document["data"], document["kind"].removeprefix("trials-")
        if HEAD_ONLY in name:
            data |= self.results[data["params"]["check"]]
        elif data.get("job"):
            data["job"] = {"head": self.head, "id": self.job_id}
        elif data.get("trials"):
            share = self.shares[check][host]
            data |= {"head": self.head, "step_id": share["step_id"], "trials": share["trials"]}
        elif "trials" in data:  # The mesh, as owed.
            data["step_id"] = f"{self.job_id}.0"
        return json.dumps(document)
