"""A stand-in for rocHPL, the example of a site's own test. It prints the closing lines of that program's source."""

from __future__ import annotations

from ..catalogue import fault
from ..node import Node

PROGRAM = "opt/rochpl/mpirun_rochpl"
GFLOPS = 300_000
TEST = {
    "command": "mpirun_rochpl -P 2 -Q 4 -N 180224 --NB 512",
    "deadline": "20m",
    "expect": r"\.{6} PASSED$",
    "reject": r"\.{6} FAILED$",
    "figures": {"hpl_gflops": {"after": r"^W[RC]\S+( +\S+){5}", "at_least": 0.9 * GFLOPS}},
}
VARIABLES = {
    "acceptance_site_tests": {"hpl": TEST},
    "acceptance_tool_folders": ["/opt/rochpl"],
    "acceptance_stages": ["prerequisites", "health", "performance"],
}


def rochpl(node: Node, argv: list[str]) -> int:
    """Like the real one, it exits 0 when the residual check fails."""
    options, knobs = dict(zip(argv[1::2], map(int, argv[2::2]))), node.knobs("rochpl")
    size, residual = options["-N"], knobs.get("residual", 0.0000213)
    gflops = GFLOPS * knobs.get("speed", 1) * node.random("rochpl").uniform(0.995, 1.005)
    seconds = size * size / 1e9 * (2 / 3 * size + 1.5) / gflops
    print("T/V                N    NB     P     Q               Time                 Gflops", "-" * 80, sep="\n")
    grid = f"{size:12d} {options['--NB']:5d} {options['-P']:5d} {options['-Q']:5d}"
    print(f"WC10R2R32{grid} {seconds:18.2f}     {gflops:18.3e}", "-" * 80, sep="\n")
    verdict = "PASSED" if residual < 16 else "FAILED"
    print(f"||Ax-b||_oo/(eps*(||A||_oo*||x||_oo+||b||_oo)*N)= {residual:16.7f} ...... {verdict}\n\nEnd of Tests.")
    return 0


PROGRAMS = {PROGRAM: rochpl}


@fault("site.hpl", variables=VARIABLES)
def hpl_wrong_answer(node: Node) -> None:
    """rocHPL, as a site's own test, fails its residual check and exits 0."""
    node.set_knobs("rochpl", residual=4711.5)


@fault("site.hpl", subject="hpl_gflops", variables=VARIABLES)
def hpl_slow(node: Node) -> None:
    """rocHPL, as a site's own test, reaches four fifths of its usual speed."""
    node.set_knobs("rochpl", speed=0.8)
