"""Random histories of a small fleet. After every run, the model holds the product to both halves of its promise."""

import datetime
import sys

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from tests.simulation.controller import Controller
from tests.simulation.truth import ALL_REDUCE, BURN_IN, SLOTS, STRICT_LIMIT, Gpu, Truth, moment

NODE, SLOT = st.integers(0, 1), st.integers(0, len(SLOTS) - 1)
FAULTS = {
    "ecc": lambda _server, gpu: setattr(gpu, "ecc_errors", gpu.ecc_errors + 1),
    "narrow link": lambda _server, gpu: setattr(gpu, "narrow_link", True),
    "burn-in": lambda _server, gpu: setattr(gpu, "fails_burn_in", True),
    "ecc under load": lambda _server, gpu: setattr(gpu, "errs_under_load", True),
    "machine check": lambda server, _gpu: setattr(server, "machine_checks", server.machine_checks + 1),
    "dimm": lambda server, _gpu: setattr(server, "dimm_missing", True),
    "slow": lambda server, _gpu: setattr(server, "busbw", 280),
    "slow for a strict site": lambda server, _gpu: setattr(server, "busbw", 350),
    "unreadable tools": lambda server, _gpu: setattr(server, "tools_broken", True),
}
CHECKS = ("gpu.ecc", "gpu.pcie_link", "log.kernel", "memory.total", BURN_IN, ALL_REDUCE)
STRICT = {ALL_REDUCE: {"min_busbw_gbps": STRICT_LIMIT}}
# A run that is left out lets several things happen between two.
RUNS = st.one_of(
    st.sampled_from(
        [{}, {"force": True}, {}, {"force": True}, None, {"stages": "health"}, {"wait": False, "force": True}]
    ),
    st.sampled_from([{}, {"force": True}, {"force": True}, {"writes": 0}]),
    st.fixed_dictionaries({"force": st.booleans()}, optional={"only": NODE, "writes": st.integers(0, 12)}),
)
ANSWERS = ("replace", "trade", "repair", "waive", "new BIOS", "drop the limit", "nothing")
STORIES = st.tuples(
    NODE, SLOT, st.sampled_from(list(FAULTS)), RUNS, st.sampled_from(ANSWERS), st.booleans(), st.booleans(), RUNS
)


def today():
    return datetime.datetime.now(datetime.timezone.utc).date().isoformat()


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.truth = Truth(2)
        self.controller = Controller(self.truth)

    def name(self, number):
        return list(self.truth.names)[number]

    def server(self, number):
        return self.truth.names[self.name(number)]

    def run(self, how):
        if how is None:
            return
        how = dict(how)
        hosts = [self.name(how.pop("only"))] if "only" in how else list(self.truth.names)
        if self.controller.overrides == {}:
            self.truth.withdraw_strict_limit()
        whole = len(hosts) == len(self.truth.names) and how.keys() <= {"force"}
        verdicts = self.controller.accept(hosts, **how)
        for name in (name for name, verdict in verdicts.items() if verdict == "accepted"):
            assert not (reasons := self.truth.reasons_to_refuse(name)), f"false accept of {name}: {reasons}"
        for name in hosts if whole else ():
            refused = verdicts[name] != "accepted" and self.truth.is_sound(name)
            assert not refused, f"sound {name} is not accepted: {self.controller.not_passed(name)}"
        assert not self.controller.burn_ins_without_cause, "a burn-in was repeated for no cause"

    def failing_checks(self, name):
        return sorted({check for check, _status, _text in self.controller.not_passed(name) if check in CHECKS})

    @initialize(strict=st.booleans(), tested=st.booleans(), story=STORIES)
    def delivery(self, strict, tested, story):
        self.controller.overrides = STRICT if strict else None
        self.run({} if tested else None)
        self.trouble(story)

    @rule(story=STORIES)
    def trouble(self, story):
        """A fault shows, the operator answers, and it may come back. Afterwards it may be gone."""
        node, slot, fault, first_run, answer, comes_back, passes, last_run = story
        server = self.server(node)
        if answer == "drop the limit":
            fault, self.controller.overrides = "slow for a strict site", STRICT
        FAULTS[fault](server, server.gpus[slot])
        self.run(first_run)
        answers = {
            "replace": lambda: self.replace_gpu(node, slot, None),
            "trade": lambda: self.move_gpus((node, slot), (1 - node, 0), None),
            "repair": lambda: self.repair(node, None, True, None),
            "waive": lambda: self.waive(node, None, None),
            "new BIOS": lambda: self.change_setup(node, None, None),
            "drop the limit": lambda: self.change_criteria(None, None),
            "nothing": lambda: None,
        }
        answers[answer]()
        if comes_back:
            self.run({})
            FAULTS[fault](server, server.gpus[slot])
            self.run({"force": True})
        if passes:
            server.mend()
        self.run(last_run)

    @rule(node=NODE, mended=st.booleans(), then=RUNS)
    def reboot(self, node, mended, then):
        self.server(node).mend() if mended else self.server(node).reboot()
        self.run(then)

    @rule(node=NODE, slot=SLOT, then=RUNS)
    def replace_gpu(self, node, slot, then):
        server = self.server(node)
        self.truth.scrapped.add(server.gpus[slot])
        server.gpus[slot] = Gpu()
        server.reboot()
        self.run(then)

    @rule(first=st.tuples(NODE, SLOT), second=st.tuples(NODE, SLOT), then=RUNS)
    def move_gpus(self, first, second, then):
        (one, here), (other, there) = ((self.server(node), slot) for node, slot in (first, second))
        one.gpus[here], other.gpus[there] = other.gpus[there], one.gpus[here]
        one.reboot()
        other.reboot()
        self.run(then)

    @rule(traded=st.booleans(), then=RUNS)
    def rename(self, traded, then):
        names, servers = list(self.truth.names), list(self.truth.names.values())
        self.truth.names = dict(zip(names, servers[::-1]) if traded else zip([f"node{moment()}x", names[1]], servers))
        self.run(then)

    @rule(node=NODE, power_cap=st.sampled_from([None, 600, 1400]), then=RUNS)
    def change_setup(self, node, power_cap, then):
        if power_cap:
            self.server(node).power_cap = power_cap
        else:
            self.server(node).bios += 1
        self.run(then)

    @rule(overrides=st.sampled_from([None, STRICT, {}]), then=RUNS)
    def change_criteria(self, overrides, then):
        self.controller.overrides = overrides
        self.run(then)

    @rule(node=NODE, check=st.none() | st.sampled_from(CHECKS), mended=st.booleans(), then=RUNS)
    def repair(self, node, check, mended, then):
        about = {"host": self.name(node), "date": today(), "by": "the vendor", "action": "reseated"}
        for named in [check] if check else self.failing_checks(self.name(node)):
            self.truth.repairs.append({**about, "check": named, "ticket": f"T{moment()}"})
        if mended:
            self.server(node).mend()
        self.run(then)

    @rule(node=NODE, check=st.none() | st.sampled_from(CHECKS), then=RUNS)
    def waive(self, node, check, then):
        about = {"host": self.name(node), "owner": "dc-ops", "expires": "2999-01-01"}
        for named in [check] if check else self.failing_checks(self.name(node)):
            self.truth.waivers.append({**about, "check": named, "reason": f"agreed {moment()}"})
        self.run(then)

    @rule(then=RUNS)
    def new_results_folder(self, then):
        self.truth.folder += 1
        self.run(then)

    def end(self):
        """All is mended and written up. One more run must accept the fleet, and the next must start nothing."""
        for server in self.truth.names.values():
            server.mend()
        self.run({})
        if self.controller.fleet.verdict != "accepted":
            for node in (0, 1):
                self.repair(node, None, False, None)
            self.run({})
        not_passed = [self.controller.not_passed(name) for name in self.truth.names]
        assert self.controller.fleet.verdict == "accepted", f"the repaired fleet is not accepted: {not_passed}"
        started = self.controller.jobs_started
        self.run({})
        assert self.controller.jobs_started == started

    def teardown(self):
        if not sys.exc_info()[0] and self.truth.run:
            self.end()
            self.ended.append(True)
        self.controller.scratch.cleanup()


def try_histories(count, first_seed=0, shrink=True, history=History):
    """Returns how many ran to their end."""
    phases = [Phase.generate, *[Phase.shrink] * shrink]
    chosen = settings(
        max_examples=count,
        stateful_step_count=4,
        phases=phases,
        derandomize=False,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    machine = type("History", (history,), {"ended": []})
    run_state_machine_as_test(seed(first_seed)(machine), settings=chosen)
    return len(machine.ended)
