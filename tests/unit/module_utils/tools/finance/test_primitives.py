import hashlib
import subprocess

import numpy as np
import pytest
from scipy.special import ndtr

from tests.finance_rig import KERNEL_TESTS, cpu_program

TURNS = np.concatenate([np.linspace(0, 1, 40001), [2**-53, 1 - 2**-53]])
ANGLES = 2 * np.arccos(np.longdouble(-1)) * TURNS


def ask(function, values):
    program = cpu_program(KERNEL_TESTS / "primitives.cpp")
    return subprocess.run([program, function], input=values.tobytes(), capture_output=True, check=True).stdout


def test_exp_is_within_two_units_in_the_last_place():
    x = np.concatenate([np.linspace(-700, 700, 20001), np.linspace(-1, 1, 20001)])
    np.testing.assert_array_max_ulp(np.frombuffer(ask("exp", x)), np.exp(x), 2)


def test_log_keeps_its_precision_next_to_one():
    x = np.concatenate([np.geomspace(2**-53, 1e6, 40001), 1 - np.geomspace(2**-53, 0.5, 2001)])
    np.testing.assert_array_max_ulp(np.frombuffer(ask("log", x)), np.log(x), 3)


@pytest.mark.parametrize("function", ["cos", "sin"])
def test_every_quarter_turn(function):
    assert np.abs(np.frombuffer(ask(function, TURNS)) - getattr(np, function)(ANGLES)).max() < 3e-16


def test_normal_distribution_far_into_both_tails():
    x = np.concatenate([np.linspace(-12, 12, 40001), [-1e6, -40, 40, 1e6]])
    assert np.abs(np.frombuffer(ask("cdf", x)) - ndtr(x)).max() < 5e-16


@pytest.mark.parametrize("count", [1, 6, 7, 8, 2**17, 3 * 2**17 + 15])
def test_digest_is_sha256_over_the_sha256_of_each_mib(count):
    values = np.arange(count) / 7
    data = values.tobytes()
    blocks = b"".join(hashlib.sha256(data[at : at + 2**20]).digest() for at in range(0, len(data), 2**20))
    assert ask("digest", values).decode() == hashlib.sha256(blocks).hexdigest()
