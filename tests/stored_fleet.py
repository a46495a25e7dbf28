"""Large records, made quickly: a few simulated nodes are really tested, and their evidence is copied to many."""

import contextlib
import functools
import json
import os
import random
import re
from pathlib import Path

from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.profile import load_profile
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.settings import Tags
from ansible_collections.instinct.acceptance.plugins.plugin_utils.records.archive import Archive
from ansible_collections.instinct.acceptance.plugins.plugin_utils.records.files import safe_name
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run import closing, opening
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict.identity import identity_of

from extensions.simulator.fleet import write_fleet
from tests.stored_fabric import StoredFabric, scaled
from tests.support import Outcome, Site

LEAF_GROUP = 32
# What the simulator derives from the name and the number of node01.
NUMBERED = {
    r"node01": lambda _text, host, _number: host,
    r"(?:NC|TX)260001[XY]": lambda text, _host, number: text.replace("0001", f"{number:04d}"),
    r"0200:00ff:fe\w\w:0001": lambda text, _host, number: f"{text[:-4]}{number:04x}",
    r"fe80::200:ff:fe\w\w:1\b": lambda text, _host, number: f"{text[:-1]}{number:x}",
    r"(?<![\w.])10\.\d+\.0\.1\b": lambda text, _host, number: f"{text[:-3]}{number // 256}.{number % 256}",
    r"Ethernet1/1": lambda _text, _host, number: f"Ethernet{(number - 1) % LEAF_GROUP + 1}/1",
    r"leaf-1-": lambda _text, _host, number: f"leaf-{(number - 1) // LEAF_GROUP + 1}-",
    r"02:1c:73:00:00:": lambda _text, _host, number: "02:1c:73:{:02x}:{:02x}:".format(
        *divmod((number - 1) // LEAF_GROUP, 256)
    ),
}


def _own_serial(text, _host, number):
    return f"{text[:-5]}{number:05d}"


def _serials(facts):
    identity = identity_of(facts)
    small = [serial for slot, serial in identity["small_parts"].items() if re.match(r"(cpu|dimm|nvme|psu) ", slot)]
    uuids = [gpu.get("uuid") for gpu in facts["gpus"].values()]
    found = [*identity["parts"].values(), *small, *uuids, facts["host"]["boot_id"]]
    return [serial for serial in found if serial and " " not in serial]


class Original:
    """One node's whole acceptance. For the fabric it has a healthy partner."""

    def __init__(self, place, fault, pace, fabric):
        site = Site(place, write_fleet(place, 1 + fabric, {"node01": [fault]} if fault else None))
        with pace():
            outcome = site.accept(**_stages(fabric))
        files = {path.name: path.read_bytes() for path in outcome.folder.glob("runs/*/nodes/node01/*")}
        self.evidence = {name: text.decode() for name, text in files.items() if re.fullmatch(r"[^~]*\.json", name)}
        self.attached = {name: text for name, text in files.items() if name not in self.evidence}
        facts = json.loads(files[min(name for name in files if name.endswith("inventory.json"))])["data"]
        rules = {"|".join(map(re.escape, _serials(facts))): _own_serial, **NUMBERED}
        pattern = re.compile(f"({'|'.join(rules)})")
        self._pieces = {name: pattern.split(text) for name, text in self.evidence.items()}
        marks = {mark for pieces in self._pieces.values() for mark in pieces[1::2]}
        self._rules = {mark: next(rule for it, rule in rules.items() if re.fullmatch(it, mark)) for mark in marks}

    def evidence_of(self, host, number):
        """With that node's name, serial numbers, addresses and switch ports."""
        own, texts = {mark: rule(mark, host, number) for mark, rule in self._rules.items()}, {}
        for name, (*pieces,) in self._pieces.items():
            pieces[1::2] = map(own.get, pieces[1::2])
            texts[name] = "".join(pieces)
        return texts


def _stages(fabric):
    return {"stages": [*load_profile("mi355x", None).stages, "fabric"]} if fabric else {}


@functools.cache
def original(folder, fault, pace, fabric):
    return Original(Path(folder) / f"original-{fault}-{pace.__name__}{'-fabric' * fabric}", fault, pace, fabric)


def _at_speed(text, speed):
    return json.dumps({**(document := json.loads(text)), "data": scaled(document["data"], speed)})


class StoredFleet:
    """`originals` is a folder to keep the tested nodes in. `speeds` scales RCCL by host, on top of seeded noise.

    `pace` may be `long_loads`, for curves of their real length. `fabric` adds that stage, as one job of all the nodes
    that their faults do not keep from it. The tools' raw output is the original's, and the copies are hard links.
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
        fabric=False,
    ):
        self.results = Path(folder) / "results"
        self.groups = {host: f"rack{position // rack_size + 1:02d}" for position, host in enumerate(hosts)}
        archive, chance = Archive(self.results), random.Random(seed)
        settings = opening.read_settings(hosts, self._variables(_stages(fabric)), Tags())
        run_id = archive.open_run(settings, {"check_mode": False}, os.getpid())
        sources = {host: original(originals, (faults or {}).get(host), pace, fabric) for host in hosts}
        job, written = StoredFabric(sources, self.groups, noise, seed), {}
        for number, (host, source) in enumerate(sources.items(), 1):
            speed = chance.gauss(1, noise) * (speeds or {}).get(host, 1)
            place = self.results / "open" / run_id / "nodes" / safe_name(host)
            place.mkdir(parents=True)
            for name, text in job.evidence_of(host, source.evidence_of(host, number)).items():
                (place / name).write_text(_at_speed(text, speed) if "-step+rccl" in name else text)
            for name in filter(functools.partial(job.keeps, host), source.attached):
                if (first := written.setdefault((source, name), place)) is place:
                    (place / name).write_bytes(source.attached[name])
                else:
                    os.link(first / name, place / name)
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
