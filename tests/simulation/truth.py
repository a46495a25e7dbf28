"""What is really so in a small fleet, and what the product therefore may and must say. It shares no code with it."""

import itertools
from dataclasses import dataclass, field

SLOTS = ("0000:05:00.0", "0000:15:00.0")
BURN_IN, ALL_REDUCE = "agfhc.hbm_lvl5", "rccl.all_reduce"
USUAL_LIMIT, STRICT_LIMIT = 304, 370
_numbers = itertools.count(1)


def moment():
    return next(_numbers)


@dataclass(eq=False)
class Gpu:
    serial: str = field(default_factory=lambda: f"69{moment():010d}")
    ecc_errors: int = 0
    narrow_link: bool = False
    fails_burn_in: bool = False
    errs_under_load: bool = False


@dataclass(eq=False)
class Server:
    serial: str = field(default_factory=lambda: f"SN{moment():08d}")
    gpus: list = field(default_factory=lambda: [Gpu() for _slot in SLOTS])
    boot: int = field(default_factory=moment)
    machine_checks: int = 0
    dimm_missing: bool = False
    tools_broken: bool = False
    busbw: int = 390
    last_figure: tuple = (0, 0)
    """The latest all-reduce's bandwidth, and the run since which it has been that."""
    bios: int = 1
    power_cap: int = 1400
    jobs: list = field(default_factory=list)
    copies: list = field(default_factory=list)

    @property
    def parts(self):
        return {self, *self.gpus}

    @property
    def setup(self):
        return (self, *self.gpus, self.bios, self.power_cap)

    def reboot(self):
        self.boot, self.machine_checks = moment(), 0
        for gpu in self.gpus:
            gpu.ecc_errors = 0

    def mend(self):
        self.reboot()
        self.dimm_missing, self.tools_broken, self.busbw = False, False, 390
        for gpu in self.gpus:
            gpu.narrow_link = gpu.fails_burn_in = gpu.errs_under_load = False

    def is_well(self):
        ill = any(gpu.ecc_errors or gpu.narrow_link or gpu.fails_burn_in or gpu.errs_under_load for gpu in self.gpus)
        return not (ill or self.machine_checks or self.dimm_missing or self.tools_broken or self.busbw < STRICT_LIMIT)


@dataclass(eq=False)
class Fault:
    """Something that a part was seen to do."""

    check: str
    part: object
    event: object
    server: Server
    run: int
    """In which it happened."""
    fellows: tuple = ()
    """The other parts that it might have been, for all that the tool said."""
    setup: tuple = ()
    """Of a slow result, which says nothing about any other."""
    only_if_strict: bool = False
    unbroken_since: int | None = None
    """The run since which the server has been this slow, on whichever setup."""
    shown_at: int | None = None
    folders: set = field(default_factory=set)
    excused: bool = False
    """Something has happened that may rightly end it."""
    surely_repaired: bool = False
    waivers: list = field(default_factory=list)


@dataclass
class Sight:
    """A server as it was when a run last read it under some name."""

    server: Server
    parts: set
    setup: tuple
    at: int = field(default_factory=moment)


class Truth:
    def __init__(self, count):
        self.names = {f"node{number}": Server() for number in range(1, count + 1)}
        self.faults, self.passes, self.scrapped = [], set(), set()
        self.sights, self.last_burn_in, self.met = {}, {}, {}
        self.repairs, self.waivers = [], []
        self.folder, self.run = 0, 0

    def saw(self, check, part, event, server, **more):
        known = (it for it in self.faults if (it.check, it.part, it.event) == (check, part, event) and not it.excused)
        if not (fault := next(known, None)):
            self.faults.append(fault := Fault(check, part, event, server, self.run, **more))
        return fault

    def read(self, name):
        """Returns the faults that the reading shows."""
        server = self.names[name]
        self._meet_decisions(name, server)
        self.sights[self.folder, name] = Sight(server, server.parts, server.setup)
        seen = [("log.kernel", server, (server.boot, server.machine_checks))] * bool(server.machine_checks)
        seen += [("memory.total", server, None)] * server.dimm_missing
        for gpu in server.gpus:
            seen += [("gpu.pcie_link", gpu, None)] * gpu.narrow_link
            seen += [("gpu.ecc", gpu, (server.boot, gpu.ecc_errors))] * bool(gpu.ecc_errors and not server.tools_broken)
        faults = [self.saw(*it, server) for it in seen]
        self.shown(faults, server)
        return faults

    def shown(self, faults, server):
        for fault in faults:
            fault.shown_at = fault.shown_at or self.sights[self.folder, self.name_of(server)].at

    def name_of(self, server):
        return next(name for name, it in self.names.items() if it is server)

    def stored_reading(self, name, faults):
        """With it come the copies that the server kept."""
        server = self.names[name]
        for fault in (*faults, *(it for it in self.faults if it.server is server and it.shown_at and not it.setup)):
            if fault in faults or fault.folders:
                fault.folders.add(self.folder)

    def _meet_decisions(self, name, server):
        for decision in (*self.repairs, *self.waivers):
            if decision["host"] == name:
                self.met.setdefault((id(decision), server), self.run)
        for repair in (it for it in self.repairs if self.met.get((id(it), server)) == self.run):
            for fault in self.faults:
                if fault.check == repair["check"] and fault.run < self.run and fault.part in server.parts:
                    fault.excused = True
            self.last_burn_in = {key: it for key, it in self.last_burn_in.items() if it[0] is not server}

    def repair_was_recorded(self, name, repair):
        server = self.names[name]
        # What a job reports after the repair is recorded counts as a return.
        waiting = [
            it for job in server.jobs if not job["collected"] for found in job["faults"].values() for it in found
        ]
        for fault in (fault for fault in self.faults if fault not in waiting):
            on_record = self.folder in fault.folders and fault.server is server and fault.run < self.run
            if on_record and fault.check == repair["check"] and {fault.part, *fault.fellows} <= server.parts:
                fault.surely_repaired = fault.excused

    def tested(self, server, check, passed):
        if not passed:
            return
        self.passes.add((check, server.setup))
        for fault in self.faults:
            if fault.check == check and fault.server is server and not set(fault.fellows) <= server.parts:
                fault.excused = fault.excused or fault.part in server.parts

    def withdraw_strict_limit(self):
        for fault in self.faults:
            fault.excused = fault.excused or fault.only_if_strict

    def _is_waived(self, fault, name, server):
        for waiver in self.waivers:
            first_run = self.met.get((id(waiver), server), self.run)
            if (waiver["host"], waiver["check"]) == (name, fault.check) and (
                fault.unbroken_since or fault.run
            ) <= first_run:
                return True
        return False

    def reasons_to_refuse(self, name):
        """Any of these makes an acceptance false."""
        sight, reasons = self.sights.get((self.folder, name)), []
        if not sight:
            return ["it was never read"]
        for fault in (it for it in self.faults if it.shown_at and it.part in sight.parts and not it.excused):
            known = self.folder in fault.folders or (fault.server is sight.server and fault.shown_at <= sight.at)
            if known and fault.setup in ((), sight.setup) and not self._is_waived(fault, name, sight.server):
                reasons.append(f"{fault.check} of {fault.part.serial} is neither repaired nor waived")
        waived = {waiver["check"] for waiver in self.waivers if waiver["host"] == name}
        untested = [check for check in (BURN_IN, ALL_REDUCE) if (check, sight.setup) not in self.passes]
        return reasons + [f"{check} has not passed on this setup" for check in untested if check not in waived]

    def is_sound(self, name):
        """Beyond doubt, so that one whole run must accept it."""
        server = self.names[name]

        def is_over(fault):
            if fault.surely_repaired or server.parts.isdisjoint({fault.part, *fault.fellows}):
                return True
            if fault.setup:
                return server is fault.server and server.bios != fault.setup[-2]
            return server is fault.server and fault.part in self.scrapped

        return server.is_well() and all(map(is_over, self.faults))
