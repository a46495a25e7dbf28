"""The four finance workloads in vectorised NumPy. Each works in blocks that fit the CPU's cache."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

Array = NDArray[np.float64]
LOW, HALF = np.uint64(0xFFFFFFFF), np.uint64(32)
DELTA, LAMBDA = 0.25, 0.2


def uniforms(stream: int, block: object, path: object, option: object) -> tuple[Array, Array]:
    """Philox4x32-10 with run key 1."""
    w0, w1, w2, w3 = (np.asarray(word, np.uint64) for word in (block, path, option, 0))
    for turn in range(10):
        left, right = w0 * np.uint64(0xD2511F53), w2 * np.uint64(0xCD9E8D57)
        key0, key1 = np.uint64((1 + turn * 0x9E3779B9) % 2**32), np.uint64((stream + turn * 0xBB67AE85) % 2**32)
        w0, w1, w2, w3 = right >> HALF ^ w1 ^ key0, right & LOW, left >> HALF ^ w3 ^ key1, left & LOW
    first, second = (((high << HALF | low) >> np.uint64(12)) + 0.5 for high, low in ((w0, w1), (w2, w3)))
    return first / 2**52, second / 2**52


def normals(stream: int, steps: int, paths: object, option: int = 0) -> Array:
    a, b = uniforms(stream, np.arange(steps // 2)[:, None], paths, option)
    radius, angle = np.sqrt(-2 * np.log(a)), 2 * np.pi * b
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1).reshape(steps, -1)


def options(count: int) -> Array:
    """Rows: spot, strike, years, volatility, rate, yield, barrier."""
    u = [half for block in range(4) for half in uniforms(0, block, 0, np.arange(count))]
    spot = 80 + 40 * u[0]
    strike = spot * (0.8 + 0.4 * u[1])
    barrier = np.maximum(spot, strike) * (1.05 + 0.35 * u[6])
    return np.array([spot, strike, 0.25 + 1.75 * u[2], 0.1 + 0.4 * u[3], 0.01 + 0.04 * u[4], 0.08 * u[5], barrier])


def black_scholes(inputs: Array) -> Array:
    spot, strike, years, volatility, rate = inputs[:5]
    present, deviation = strike * np.exp(-rate * years), volatility * np.sqrt(years)
    calls, puts = np.zeros((2, len(spot)))
    for bump in 1 + 1e-6 * np.arange(100):
        bumped = spot * bump
        d1 = np.log(bumped / present) / deviation + deviation / 2
        call = bumped * ndtr(d1) - present * ndtr(d1 - deviation)
        calls += call
        puts += call - bumped + present
    return np.concatenate([calls, puts]) / 100


def barrier(inputs: Array) -> Array:
    results = []
    for index, (spot, strike, years, volatility, rate, _yield, level) in enumerate(inputs.T):
        dt, shocks = years / 64, normals(2, 64, np.arange(1024), index)
        x = np.cumsum((rate - volatility**2 / 2) * dt + volatility * np.sqrt(dt) * shocks, axis=0)
        payoff = np.exp(-rate * years) * np.maximum(spot * np.exp(x[-1]) - strike, 0)
        payoff *= x.max(axis=0) >= np.log(level / spot)
        results.append((payoff.mean(), payoff.std(ddof=1) / 32))
    return np.array(results).T.ravel()


def binomial(inputs: Array, steps: int = 1024, block: int = 32) -> Array:
    prices = []
    for first in range(0, inputs.shape[1], block):
        spot, strike, years, volatility, rate, dividend = inputs[:6, first : first + block]
        dt = years / steps
        log_up = volatility * np.sqrt(dt)
        p = (np.expm1((rate - dividend) * dt) - np.expm1(-log_up)) / (2 * np.sinh(log_up))
        up, down = (np.tile(np.exp(-rate * dt) * weight, steps) for weight in (p, 1 - p))
        exercise = spot * np.exp(np.arange(-steps, steps + 1)[:, None] * log_up) - strike
        by_parity, width = (exercise[0::2].ravel(), exercise[1::2].ravel()), len(spot)
        value, spare = np.maximum(by_parity[0], 0), np.empty(steps * width)
        for level in range(steps - 1, -1, -1):
            count, (offset, parity) = (level + 1) * width, divmod(steps - level, 2)
            live = value[:count]
            np.multiply(value[width : width + count], up[:count], out=spare[:count])
            live *= down[:count]
            live += spare[:count]
            np.maximum(live, by_parity[parity][offset * width : offset * width + count], out=live)
        prices.append(value[:width].copy())
    return np.concatenate(prices)


def lmm(paths: int, block: int = 256) -> Array:
    """The mean price and the 80 mean deltas."""
    blocks = (np.arange(first, first + block) for first in range(0, paths, block))
    return np.asarray(sum(_lmm_block(normals(1, 40, indexes)) for indexes in blocks) / paths)


def _lmm_block(shocks: Array) -> Array:
    accrual, history = np.full((80, shocks.shape[1]), DELTA * 0.05), []
    for step, shock in enumerate(LAMBDA * np.sqrt(DELTA) * shocks - LAMBDA**2 * DELTA / 2):
        live = accrual[step + 1 :]
        accrued = 1 + live
        drift = LAMBDA**2 * DELTA * live / accrued
        history.append(drift / accrued)
        live *= np.exp(np.cumsum(drift, axis=0) + shock)
    discounts = 1 / (1 + accrual)
    bonds = np.cumprod(discounts[40:], axis=0)
    annuities, scale = DELTA * np.cumsum(bonds, axis=0), 100 * discounts[:40].prod(axis=0)
    price, weights = np.zeros_like(scale), np.zeros_like(bonds)
    for length in (4, 8, 20, 28, 40):
        for strike in (0.045, 0.05, 0.055):
            swap = 1 - bonds[length - 1] - strike * annuities[length - 1]
            price += scale * np.maximum(swap, 0)
            weights[length - 1] += swap > 0
            weights[:length] += strike * DELTA * (swap > 0)
    adjoint = accrual * discounts
    adjoint[:40] *= -price
    adjoint[40:] *= scale * np.cumsum((weights * bonds)[::-1], axis=0)[::-1]
    for step in range(39, -1, -1):
        adjoint[step + 1 :] += np.cumsum(adjoint[:step:-1], axis=0)[::-1] * history[step]
    return np.array([price.sum(), *adjoint.sum(axis=1) / 0.05])
