"""Large records, made quickly: a few simulated nodes are really tested, and their evidence is copied to many."""

import contextlib
import functools
import json
import os
import random
from pathlib import Path

from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.settings import Tags
from ansible_collections.instinct.acceptance.plugins.plugin_utils.records.archive import Archive
from ansible_collections.instinct.acceptance.plugins.plugin_utils.records.files import safe_name
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run import closing, opening

from extensions.simulator.fleet import write_fleet
from tests.support import Outcome, Site


@functools.cache
def tested_node(folder, fault, pace=contextlib.nullcontext):
    """The files of one node's whole acceptance, by name, and its serial numbers."""
    place = Path(folder) / f"original-{fault}"
    with pace():
        outcome = Site(place, write_fleet(place, 1, {"node01": [fault]} if fault else None)).accept()
    files = {path.name: path.read_bytes() for path in outcome.folder.glob("runs/*/nodes/node01/*")}
    facts = json.loads(files[min(name for name in files if name.endswith("inventory.json"))])["data"]
    serials = [gpu[key] for gpu in facts["gpus"].values() for key in ("serial", "unique_id", "asic_serial")]
    return files, [*serials, facts["host"]["dmi"]["product_serial"]]


def _copy(text, host, number, serials, speed):
    for serial in serials:
        text = text.replace(serial, f"{serial[:-4]}{number:04d}")
    document = {**json.loads(text), "host": host}
    for row in document["data"].get("rows", []):
        for half in (row["in_place"], row["out_of_place"]):
            half["busbw_gbps"] = round(half["busbw_gbps"] * speed, 2)
    return json.dumps(document)


class StoredFleet:
    """`originals` is a folder to keep the tested nodes in. `speeds` scales RCCL by host, on top of seeded noise.

    `pace` may be `long_loads`, for curves of their real length.
    """

    def __init__(
        self,
        folder,
        originals,
        hosts,
        faults=None,
        speeds=None,
        noise=0.01,
        seed=1,
        rack_size=16,
        pace=contextlib.nullcontext,
    ):
        self.results = Path(folder) / "results"
        self.groups = {host: f"rack{position // rack_size + 1:02d}" for position, host in enumerate(hosts)}
        archive, chance = Archive(self.results), random.Random(seed)
        settings = opening.read_settings(hosts, self._variables({}), Tags())
        run_id = archive.open_run(settings, {"check_mode": False}, os.getpid())
        for number, host in enumerate(hosts, 1):
            files, serials = tested_node(originals, (faults or {}).get(host), pace)
            speed = chance.gauss(1, noise) * (speeds or {}).get(host, 1)
            place = self.results / "open" / run_id / "nodes" / safe_name(host)
            place.mkdir(parents=True)
            for name, text in files.items():
                own = _copy(text.decode(), host, number, serials, speed).encode() if name.endswith(".json") else text
                (place / name).write_bytes(own)
        archive.seal(run_id)

    def _variables(self, shared):
        def of(host):
            given = {"dir": str(self.results), "sysroot": "simulated", "group": self.groups.get(host), **shared}
            return {f"acceptance_{name}": value for name, value in given.items()}

        return of

    def report(self, **shared):
        said, variables = [], self._variables(shared)
        summary = closing.report(closing.StoredFleet(variables(None), variables, said.append))
        return Outcome(summary["verdict"] == "accepted", "\n".join(said), self.results)


def numbered(count):
    return [f"node{number:0{max(len(str(count)), 2)}d}" for number in range(1, count + 1)]
