// The inputs of the three option workloads, and their layout in memory.
#pragma once

#include "philox.h"

struct Option {
  double spot, strike, years, volatility, rate, yield = 0, barrier = 0;
};

inline Option generated_option(uint32_t run_key, uint32_t index) {
  double u[8];
  for (uint32_t block = 0; block < 4; ++block) {
    const philox::Words words = philox::draw(run_key, philox::kOptionInputs, block, 0, index);
    u[2 * block] = philox::uniform(words.w0, words.w1);
    u[2 * block + 1] = philox::uniform(words.w2, words.w3);
  }
  const double spot = 80 + 40 * u[0], strike = spot * (0.8 + 0.4 * u[1]);
  const double barrier = std::fmax(spot, strike) * (1.05 + 0.35 * u[6]);
  return {spot, strike, 0.25 + 1.75 * u[2], 0.1 + 0.4 * u[3], 0.01 + 0.04 * u[4], 0.08 * u[5], barrier};
}

// Each field is a column of `size` values, so that neighbouring lanes read neighbouring addresses.
enum Column { kSpot, kStrike, kYears, kVolatility, kRate, kYieldOrBarrier };

// The options from `begin` up to `end`: the share of one kernel launch.
struct OptionSlice {
  const double* inputs;
  double* outputs;
  size_t size, begin, end;
  uint32_t run_key;

  ON_DEVICE double input(Column column, size_t option) const { return inputs[column * size + option]; }
  ON_DEVICE double* output(int column, size_t option) const { return outputs + column * size + option; }
};
