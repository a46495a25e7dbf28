"""The four finance workloads as one would first write them in PyTorch: FP64, eager, with its own random numbers.

Each takes its inputs from the host and returns its outputs there, in blocks that fit a card of 16 GB.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor

DELTA, LAMBDA = 0.25, 0.2


def options(count: int, device: torch.device) -> Tensor:
    """On the host. Rows: spot, strike, years, volatility, rate, yield, barrier."""
    u = torch.rand(7, count, dtype=torch.float64, device=device)
    spot = 80 + 40 * u[0]
    strike = spot * (0.8 + 0.4 * u[1])
    level = torch.maximum(spot, strike) * (1.05 + 0.35 * u[6])
    rows = torch.stack([spot, strike, 0.25 + 1.75 * u[2], 0.1 + 0.4 * u[3], 0.01 + 0.04 * u[4], 0.08 * u[5], level])
    return torch.empty(rows.shape, dtype=rows.dtype, pin_memory=rows.is_cuda).copy_(rows)


def black_scholes(spot: Tensor, strike: Tensor, years: Tensor, volatility: Tensor, rate: Tensor) -> list[Tensor]:
    present, deviation = strike * torch.exp(-rate * years), volatility * torch.sqrt(years)
    calls, puts = torch.zeros_like(spot), torch.zeros_like(spot)
    for number in range(100):
        bumped = spot * (1 + 1e-6 * number)
        d1 = torch.log(bumped / present) / deviation + deviation / 2
        call = bumped * torch.special.ndtr(d1) - present * torch.special.ndtr(d1 - deviation)
        calls += call
        puts += call - bumped + present
    return [calls / 100, puts / 100]


def barrier(*inputs: Tensor) -> list[Tensor]:
    spot, strike, years, volatility, rate, _dividend, level = inputs
    shocks = torch.randn(64, 1024, len(spot), dtype=spot.dtype, device=spot.device)
    x = torch.cumsum((rate - volatility**2 / 2) * years / 64 + volatility * torch.sqrt(years / 64) * shocks, 0)
    payoff = torch.exp(-rate * years) * (spot * torch.exp(x[-1]) - strike).relu()
    payoff *= x.amax(0) >= torch.log(level / spot)
    return [payoff.mean(0), payoff.std(0) / 32]


def binomial(*inputs: Tensor, steps: int = 1024) -> list[Tensor]:
    spot, strike, years, volatility, rate, dividend = inputs
    dt = years / steps
    log_up = volatility * torch.sqrt(dt)
    p = (torch.expm1((rate - dividend) * dt) - torch.expm1(-log_up)) / (2 * torch.sinh(log_up))
    up, down = torch.exp(-rate * dt) * p, torch.exp(-rate * dt) * (1 - p)
    exercise = spot * torch.exp(torch.arange(-steps, steps + 1, device=spot.device)[:, None] * log_up) - strike
    value = exercise[::2].relu()
    for level in range(steps - 1, -1, -1):
        value = torch.maximum(up * value[1:] + down * value[:-1], exercise[steps - level : steps + level + 1 : 2])
    return [value[0]]


def lmm(shocks: Tensor) -> Tensor:
    """The mean price, then the 80 mean deltas by autograd."""
    initial = torch.full((80, 1), 0.05, dtype=shocks.dtype, device=shocks.device, requires_grad=True)
    accrual, discount = DELTA * initial, 100
    for shock in LAMBDA * math.sqrt(DELTA) * shocks - LAMBDA**2 * DELTA / 2:
        discount, accrual = discount / (1 + accrual[0]), accrual[1:]
        accrual = accrual * torch.exp(LAMBDA**2 * DELTA * torch.cumsum(accrual / (1 + accrual), 0) + shock)
    bonds = torch.cumprod(1 / (1 + accrual), 0)
    annuities, ends = DELTA * torch.cumsum(bonds, 0), [3, 7, 19, 27, 39]
    swaps = torch.cat([1 - bonds[ends] - strike * annuities[ends] for strike in (0.045, 0.05, 0.055)])
    price = (discount * swaps.relu().sum(0)).mean()
    return torch.cat([price.detach()[None], torch.autograd.grad(price, initial)[0][:, 0]])


# The function, its rows of inputs and of outputs, and the options in a block.
PRICERS: dict[str, tuple[Callable[..., list[Tensor]], int, int, int]] = {
    "barrier": (barrier, 7, 2, 4000),
    "binomial": (binomial, 6, 1, 1 << 16),
    "black_scholes": (black_scholes, 5, 2, 1 << 24),
}
LMM_BLOCK = 1 << 17


def _price_options(name: str, inputs: Tensor, outputs: Tensor, device: torch.device) -> None:
    price, input_rows, _output_rows, block = PRICERS[name]
    for first in range(0, inputs.shape[1], block):
        here = slice(first, first + block)
        for row, result in zip(outputs, price(*(row[here].to(device) for row in inputs[:input_rows]))):
            row[here] = result


def _price_paths(paths: int, device: torch.device) -> Tensor:
    counts = [min(LMM_BLOCK, paths - first) for first in range(0, paths, LMM_BLOCK)]
    sums = [count * lmm(torch.randn(40, count, dtype=torch.float64, device=device)) for count in counts]
    return (torch.stack(sums).sum(0) / paths).cpu()


def prepared_call(name: str, size: int, device: torch.device) -> Callable[[], object]:
    if name == "lmm":
        return functools.partial(_price_paths, size, device)
    outputs = torch.empty(PRICERS[name][2], size, dtype=torch.float64, pin_memory=device.type != "cpu")
    return functools.partial(_price_options, name, options(size, device), outputs, device)


def check_known_answers(device: torch.device) -> None:
    """Shows that PyTorch does the same work. The values are those of known_answers.h and reference.h."""

    def expect(observed: Tensor, expected: list[float], within: float = 1e-9) -> None:
        torch.testing.assert_close(observed.tolist(), expected, rtol=0, atol=within)

    def copies(count: int, *inputs: float) -> Tensor:
        return torch.tensor(inputs, dtype=torch.float64, device=device)[:, None].expand(-1, count)

    torch.manual_seed(1)
    expect(lmm(copies(1, *[0.3] * 40))[[0, 1, 80]], [224.323312043571, -55.388472109524, 21.348143019153])
    expect(binomial(*copies(1, 110, 100, 2, 0.3, 0.03, 0.07))[0], [18.619399117260])
    expect(torch.cat(black_scholes(*copies(1, 100, 100, 1, 0.2, 0.05))), [10.453736191913, 5.571728641985])
    prices, errors = barrier(*copies(64, 100, 100, 1, 0.2, 0.05, 0, 120))
    expect(prices.mean()[None], [8.97655206], 4 * float(errors.mean()) / 8)
