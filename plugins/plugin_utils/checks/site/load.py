"""`site.NAME` with a `command`: a site's own load, judged by how it ended and by what it printed."""

from __future__ import annotations

import math
import re
import shlex
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from ....module_utils.tools.outcome import Outcome, ProblemCode
from ....module_utils.tools.site.tool import SECRET_NAME, SITE, SiteParams, SiteResult, words_of
from ...model import values
from ...model.checks import (
    FAIL,
    PASS,
    UNKNOWN,
    UNTIL_PARTS_CHANGE,
    UNTIL_SETUP_CHANGES,
    Check,
    Finding,
    Reason,
    Rule,
    Step,
)
from ...model.values import BadInput
from ..comparisons import shortfall_percent
from ..step_evidence import StepEvidence, problems_of
from . import printed
from .printed import Figure

STAGES = ("host", "burn_in", "performance", "supplemental")
LONGEST_COMMAND, MOST_FIGURES, LONGEST_S = 16_000, 50, 30 * 86400
WORST = "worst"
TAKE: dict[str, Callable[[Sequence[float]], float]] = {
    "first": lambda found: found[0],
    "last": lambda found: found[-1],
    "mean": statistics.fmean,
    "median": statistics.median,
    "sum": math.fsum,
}
REMEDY = "Read the command's output in the evidence, correct the cause and run again."
AFTER_A_FAILURE = (
    "Read the command's output in the evidence, and correct the cause. If that is a script, a file or an image, "
    "say so in the test's env, such as REVISION: 2. The same test on the same setup is not run again."
)
# Values that are a variable, a path or a plain number are none.
_SECRET = re.compile(
    rf"""(?:{SECRET_NAME}=|-{SECRET_NAME} +|bearer +)["']?(?![$/"'-]|[0-9.]{{1,5}}(?!\w))\S|://[^\s/:$]+:[^\s/$]+@""",
    re.IGNORECASE,
)


class SiteEvidence(SiteResult, StepEvidence, total=False):
    params: SiteParams
    rule: Mapping[str, Mapping[str, object]]


def _no_secret(text: str) -> str:
    if _SECRET.search(text):
        raise BadInput("this seems to hold a secret, and would be recorded. Put it in the secrets_file on the node.")
    return text


def _command(value: object) -> str:
    command = shlex.join(values.list_of(values.text)(value)) if isinstance(value, list) else values.text(value)
    if not words_of(command) or "\0" in command or len(command) > LONGEST_COMMAND:
        raise BadInput(f"expected a command of at most {LONGEST_COMMAND} characters")
    return _no_secret(command)


def _name(value: object) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,100}", values.text(value)):
        raise BadInput(f"the name '{values.text(value)[:80]}' must be letters, digits and _, and begin with no digit")
    return values.text(value)


def _env(value: object) -> dict[str, str]:
    env = values.mapping_of(values.text, keys=_name)(value)
    for name, setting in env.items():
        values.within(name, _no_secret, f"{name}={setting}")
    return env


def _path(value: object) -> str:
    if not values.text(value).startswith("/"):
        raise BadInput("expected the absolute path of a file on the node")
    return values.text(value)


_FIGURE = values.fields(
    {
        "after": printed.pattern,
        "unit": values.text,
        "thousands": printed.separator,
        "times": values.count,
        "take": values.one_of(WORST, *TAKE),
        "at_least": values.number,
        "at_most": values.number,
    },
    required=["after"],
)


def _validate(rule: Rule) -> None:
    if rule.stage not in STAGES:
        raise BadInput(f"it is a step of one node's plan, so its stage must be one of {', '.join(STAGES)}")
    if not 1 <= rule["deadline"] <= LONGEST_S or len(rule["figures"]) > MOST_FIGURES:
        raise BadInput(f"the deadline must be from 1 s to 30 days, and there may be {MOST_FIGURES} figures")
    echo = "is found in the command itself, so an echo of that would do. Anchor it, as in ^DONE$."
    if printed.line_matching(rule["expect"], rule["command"]):
        raise BadInput(f"expect {echo}")
    for name, figure in rule["figures"].items():
        if figure.get("at_least", 0) > figure.get("at_most", math.inf):
            raise BadInput(f"{name}: at_least is above at_most")
        if any(isinstance(it, float) for it in printed.numbers(figure, rule["command"])):
            raise BadInput(f"the figure {name} {echo}")


def _steps(rule: Rule) -> list[Step]:
    params = SiteParams(command=rule["command"], env=rule["env"], secrets_file=rule["secrets_file"])
    return [Step(SITE.kind, params, min(rule["takes"] or rule["deadline"], rule["deadline"]), rule["deadline"])]


def _bounds(name: str, figure: Figure) -> str:
    least, most = figure.get("at_least"), figure.get("at_most")
    bounds = [f"{words} {it:.12g}" for words, it in (("at least", least), ("at most", most)) if it is not None]
    return f"{name} {' and '.join(bounds) or 'is printed'}"


def expectation(rule: Rule) -> str:
    terms = [f"exit status 0 of `{rule['command']}` within {rule['deadline']:g} s", f"output with /{rule['expect']}/"]
    terms += [f"none with /{rule['reject']}/"] if rule["reject"] else []
    return "; ".join([*terms, *(_bounds(name, figure) for name, figure in rule["figures"].items())])


def _failed(observed: str, expected: str, rule: Rule, subject: str = "", level: float | None = None) -> Finding:
    """With a `level` it is a shortfall."""
    code = Reason.TEST_FAILED if level is None else Reason.TOO_SLOW
    return Finding(FAIL, observed, expected, subject, rule["remedy"], UNTIL_SETUP_CHANGES, code=code, level=level)


def _excess(figure: Figure, value: float) -> float:
    """Above 0 where the value is outside its limits."""
    return max(figure.get("at_least", -math.inf) - value, value - figure.get("at_most", math.inf))


def _value(name: str, figure: Figure, found: Sequence[float]) -> float:
    if figure.get("take", WORST) != WORST:
        return TAKE[figure["take"]](found)
    if figure.keys() & {"at_least", "at_most"}:
        return max(found, key=lambda value: _excess(figure, value))
    is_a_time = shortfall_percent(name, 0, 1) < 0
    return max(found) if is_a_time else min(found)


def _of_figure(name: str, figure: Figure, text: str, rule: Rule, whole: bool = True) -> Finding:
    """A number that fails by itself counts, although others are unclear or the output is not `whole`."""
    read, expected = list(printed.numbers(figure, text)), _bounds(name, figure)
    found, doubts = [it for it in read if not isinstance(it, str)], [it for it in read if isinstance(it, str)]
    for number in (it for it in found if not math.isfinite(it)):
        return _failed(f"{name} is {number}", expected, rule, name)
    one_fails = figure.get("take", WORST) == WORST and any(_excess(figure, it) > 0 for it in found)
    if not one_fails and (doubts or not found or not whole):
        doubt = doubts[0] if doubts else f"the output has no /{figure['after']}/"
        return Finding(UNKNOWN, f"{name}: {doubt}", expected, name, printed.MEND)
    value = _value(name, figure, found)
    observed = f"{name} {value:.12g}" + (f" ({figure.get('take', WORST)} of {len(found)})" if found[1:] else "")
    if _excess(figure, value) > 0:
        level = value if value > figure.get("at_most", math.inf) else -value
        return replace(_failed(observed, expected, rule, name, level), metrics={name: value})
    if len(found) != figure.get("times", len(found)):
        return Finding(UNKNOWN, observed, f"{name} {figure['times']} times", name, printed.MEND)
    return Finding(PASS, observed, expected, metrics={name: value})


def _of_ending(result: SiteEvidence, rule: Rule) -> Iterator[Finding]:
    expected = f"exit status 0 within {rule['deadline']:g} s"
    seconds, stopped_at = result.get("seconds", 0), result.get("stopped_at_s", 0)
    # One that was stopped at a deadline which has since been raised is owed again.
    if too_long := (stopped_at or seconds) >= rule["deadline"]:
        observed = f"it was stopped after {stopped_at:g} s" if stopped_at else f"it took {seconds:.1f} s"
        yield _failed(observed, expected, rule, level=stopped_at or seconds)
    problems = problems_of(result)
    yield from (_failed(it.text, expected, rule) for it in problems if it.code == ProblemCode.FAILURE)
    said = (ProblemCode.FAILURE, *[ProblemCode.CUT_SHORT] * bool(stopped_at and too_long))
    if doubts := [it.text for it in problems if it.code not in said]:
        yield Finding(UNKNOWN, "; ".join(doubts), expected, remedy=REMEDY)


def judge(result: SiteEvidence, rule: Rule) -> Iterator[Finding]:
    ran = result["params"]
    if (words_of(ran["command"]), ran["env"]) != (words_of(rule["command"]), rule["env"]):
        # Today's limits are not meant for an earlier command.
        rule = replace(rule, limits={**rule.limits, **result["rule"]["limits"], "reject": rule["reject"]})
    yield from _of_ending(result, rule)
    text = printed.cleaned(result.get("printed", ""))
    if rule["reject"] and (line := printed.line_matching(rule["reject"], text)):
        wrong = _failed(f"it printed: {line}", f"no output with /{rule['reject']}/", rule)
        yield replace(wrong, lasts=UNTIL_PARTS_CHANGE)  # A smaller problem or another driver may only hide it.
    elif result["outcome"] == Outcome.PASSED:
        expected = f"output with /{rule['expect']}/"
        if not (line := printed.line_matching(rule["expect"], text)):
            yield _failed("it exited 0, but did not print what it must", expected, rule)
            return
        yield Finding(PASS, f"it printed: {line}", expected)
        yield from (_of_figure(name, figure, text, rule) for name, figure in rule["figures"].items())
    elif result["outcome"] != Outcome.FAILED:  # Or the run that is owed could pass by luck.
        lines = text.rpartition("\n")[0]  # The last one may end within a number.
        so_far = (_of_figure(name, figure, lines, rule, whole=False) for name, figure in rule["figures"].items())
        yield from (it for it in so_far if it.status == FAIL)


SITE_TEST = Check(
    "site.*",
    "performance",
    "A test of the site's own",
    judge,
    limits={
        "command": _command,
        "env": _env,
        "secrets_file": values.optional(_path),
        "deadline": values.duration,
        "takes": values.optional(values.duration),
        "expect": printed.pattern,
        "reject": values.optional(printed.pattern),
        "figures": values.mapping_of(_FIGURE, keys=_name),
        "remedy": values.text,
    },
    defaults={"env": {}, "secrets_file": None, "takes": None, "reject": None, "figures": {}, "remedy": AFTER_A_FAILURE},
    steps=_steps,
    validate=_validate,
)
