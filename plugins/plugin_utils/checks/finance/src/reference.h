// The four workloads as a textbook states them, on the host, with the C library's mathematics.
// Only the generator's integer rounds are shared with the kernels, and a published vector pins those.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "option.h"

namespace reference {

inline std::vector<double> normals(uint32_t run_key, uint32_t stream, uint32_t path, uint32_t option, int count) {
  const auto uniform = [](uint64_t high, uint64_t low) { return (double((high << 32 | low) >> 12) + 0.5) / 0x1p52; };
  std::vector<double> drawn(count);
  for (int block = 0; block < count / 2; ++block) {
    const philox::Words words = philox::draw(run_key, stream, block, path, option);
    const double radius = std::sqrt(-2 * std::log(uniform(words.w0, words.w1)));
    const double angle = 2 * M_PI * uniform(words.w2, words.w3);
    drawn[2 * block] = radius * std::cos(angle);
    drawn[2 * block + 1] = radius * std::sin(angle);
  }
  return drawn;
}

// The mean call and the mean put.
inline std::vector<double> black_scholes(const Option& o) {
  const auto cdf = [](double x) { return std::erfc(-x / std::sqrt(2.0)) / 2; };
  double calls = 0, puts = 0;
  for (int pass = 0; pass < 100; ++pass) {
    const double spot = o.spot * (1 + pass * 1e-6), deviation = o.volatility * std::sqrt(o.years);
    const double d1 = (std::log(spot / o.strike) + (o.rate + o.volatility * o.volatility / 2) * o.years) / deviation;
    const double d2 = d1 - deviation, present_strike = o.strike * std::exp(-o.rate * o.years);
    calls += spot * cdf(d1) - present_strike * cdf(d2);
    puts += present_strike * cdf(-d2) - spot * cdf(-d1);
  }
  return {calls / 100, puts / 100};
}

inline std::vector<double> binomial(const Option& o) {
  constexpr int steps = 1024;
  const double dt = o.years / steps, log_up = o.volatility * std::sqrt(dt), discount = std::exp(-o.rate * dt);
  const double p = (std::expm1((o.rate - o.yield) * dt) - std::expm1(-log_up)) / (2 * std::sinh(log_up));
  std::vector<double> exercise(2 * steps + 1), value(steps + 1);
  for (int height = -steps; height <= steps; ++height)
    exercise[steps + height] = o.spot * std::exp(height * log_up) - o.strike;
  for (int node = 0; node <= steps; ++node) value[node] = std::max(exercise[2 * node], 0.0);
  for (int level = steps - 1; level >= 0; --level) {
    for (int node = 0; node <= level; ++node) {
      const double held = discount * (p * value[node + 1] + (1 - p) * value[node]);
      value[node] = std::max(held, exercise[steps + 2 * node - level]);
    }
  }
  return {value[0]};
}

// The price and its standard error.
inline std::vector<double> barrier(const Option& o, uint32_t run_key, uint32_t index) {
  constexpr int paths = 1024, steps = 64;
  const double dt = o.years / steps, log_barrier = std::log(o.barrier / o.spot);
  std::vector<double> payoffs(paths);
  double mean = 0, scatter = 0;
  for (int path = 0; path < paths; ++path) {
    double x = 0;
    bool knocked_in = false;
    for (const double z : normals(run_key, philox::kBarrier, path, index, steps)) {
      x += (o.rate - o.volatility * o.volatility / 2) * dt + o.volatility * std::sqrt(dt) * z;
      knocked_in = knocked_in || x >= log_barrier;
    }
    payoffs[path] = knocked_in ? std::exp(-o.rate * o.years) * std::max(o.spot * std::exp(x) - o.strike, 0.0) : 0;
    mean += payoffs[path] / paths;
  }
  for (const double payoff : payoffs) scatter += (payoff - mean) * (payoff - mean);
  return {mean, std::sqrt(scatter / (paths - 1) / paths)};
}

struct LmmPath {
  double value;
  std::array<double, 80> deltas;
};

// Step by step, keeping the whole history for the adjoint.
inline LmmPath lmm_path(const std::vector<double>& shocks) {
  constexpr int rates = 80, steps = 40;
  constexpr double delta = 0.25, lambda = 0.2;
  std::array<std::array<double, rates>, steps + 1> history;
  history[0].fill(0.05);
  for (int n = 0; n < steps; ++n) {
    history[n + 1] = history[n];
    double s = 0;
    for (int i = n + 1; i < rates; ++i) {
      s += lambda * delta * history[n][i] / (1 + delta * history[n][i]);
      history[n + 1][i] *=
          std::exp(lambda * delta * s + lambda * std::sqrt(delta) * shocks[n] - lambda * lambda * delta / 2);
    }
  }

  const std::array<double, rates>& last = history[steps];
  double discount = 1, bond[41] = {1}, annuity[41] = {0}, bond_adjoint[41] = {};
  for (int j = 0; j < steps; ++j) discount /= 1 + delta * last[j];
  for (int m = 1; m <= 40; ++m) {
    bond[m] = bond[m - 1] / (1 + delta * last[39 + m]);
    annuity[m] = annuity[m - 1] + delta * bond[m];
  }
  LmmPath path{};
  for (const int m : {4, 8, 20, 28, 40}) {
    for (const double strike : {0.045, 0.05, 0.055}) {
      const double swap = 1 - bond[m] - strike * annuity[m];
      if (swap <= 0) continue;
      path.value += 100 * discount * swap;
      bond_adjoint[m] -= 100 * discount;
      for (int k = 1; k <= m; ++k) bond_adjoint[k] -= 100 * discount * strike * delta;
    }
  }

  std::array<double, rates>& adjoint = path.deltas;
  for (int j = 0; j < rates; ++j) {
    double discounted = j < steps ? path.value : 0;
    for (int m = j - 39; j >= steps && m <= 40; ++m) discounted += bond_adjoint[m] * bond[m];
    adjoint[j] = -discounted * delta / (1 + delta * last[j]);
  }
  for (int n = steps - 1; n >= 0; --n) {
    double s_adjoint = 0;
    for (int i = rates - 1; i > n; --i) {
      const double before = history[n][i], after = history[n + 1][i], accrued = 1 + delta * before;
      s_adjoint += adjoint[i] * after * lambda * delta;
      adjoint[i] = adjoint[i] * after / before + s_adjoint * lambda * delta / (accrued * accrued);
    }
  }
  return path;
}

// Sums over 1,024 paths: the value, its square and each delta.
inline std::vector<double> lmm_chunk(uint32_t run_key, uint32_t chunk) {
  std::vector<double> sums(82);
  for (uint32_t index = 1024 * chunk; index < 1024 * (chunk + 1); ++index) {
    const LmmPath path = lmm_path(normals(run_key, philox::kLmm, index, 0, 40));
    sums[0] += path.value;
    sums[1] += path.value * path.value;
    for (int i = 0; i < 80; ++i) sums[2 + i] += path.deltas[i];
  }
  return sums;
}

}  // namespace reference
