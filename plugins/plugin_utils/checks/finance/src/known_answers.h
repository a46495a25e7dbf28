// Values that were computed outside this program. docs/finance.md says where each comes from.
#pragma once

#include <numeric>

#include "comparison.h"
#include "workloads.h"

namespace known {

constexpr uint32_t kRunKey = 1;
constexpr double kLmmPrice = 47.6355, kLmmPriceError = 0.0007, kLmmPriceAt128K = 47.9179552930;

inline const double* computed(Workload& workload) {
  workload.erase_outputs();
  workload.call();
  return workload.outputs();
}

inline Option first_option(size_t) { return generated_option(kRunKey, 0); }

inline void generator(Device& device) {
  const Memory on_device = device_memory(4), words = pinned_memory(4);
  device.fill_with_nan(on_device.get(), 4);
  device.launch(philox::TestVectorKernel{0, on_device.get()}, 1, 0);
  device.download(words.get(), on_device.get(), 4, 0);
  device.finish();
  const double published[] = {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8};
  Comparison vector("philox_vector", "exact");
  for (int word = 0; word < 4; ++word) vector.relative(word, words[word], published[word]);
  vector.print();
  Comparison inputs("first_option_inputs", "formula");
  inputs.relative(0, first_option(0).spot, 115.610366919028).relative(1, first_option(0).strike, 119.574690257712);
  inputs.print();
}

inline void lmm(Device& device) {
  LmmWorkload fixed(device, lmm::kChunkPaths, kRunKey, 0.3), drawn(device, lmm::kChunkPaths, kRunKey);
  const double* deltas = computed(fixed) + lmm::kFirstDelta;
  Comparison shocks("fixed_shocks", "same_numbers");
  shocks.relative(0, fixed.outputs()[lmm::kPrice], 224.323312043571);
  shocks.relative(1, deltas[0], -55.388472109524).relative(2, deltas[40], 338.106987337382);
  shocks.relative(3, deltas[79], 21.348143019153);
  shocks.relative(4, std::accumulate(deltas, deltas + lmm::kRates, 0.0), 1088.6801948999).print();

  const double* totals = computed(drawn);
  Comparison chunk("first_chunk", "same_numbers");
  chunk.relative(0, totals[lmm::kPrice], 49.609570514873).relative(1, totals[lmm::kFirstDelta + 79], 15.135895008873);
  chunk.print();
}

inline void barrier(Device& device) {
  OptionWorkload<BarrierKernel> first(device, 1, kRunKey, first_option);
  Comparison("first_option", "same_numbers").relative(0, computed(first)[0], 13.183404786461).print();

  // Each copy of an option draws paths of its own.
  constexpr size_t copies = 32, size = 3 * copies;
  const Option options[] = {
      {100, 100, 1, 0.20, 0.05, 0, 120}, {100, 90, 1, 0.30, 0.03, 0, 130}, {100, 110, 0.5, 0.25, 0.02, 0, 140}};
  const double exact[] = {8.97655206, 14.39213951, 1.45375165};
  OptionWorkload<BarrierKernel> table(device, size, kRunKey, [&](size_t index) { return options[index / copies]; });
  const double *prices = computed(table), *errors = prices + size;
  Comparison quadrature("quadrature", "standard_errors");
  for (size_t row = 0; row < 3; ++row) {
    double sum = 0, variance = 0;
    for (size_t index = row * copies; index < (row + 1) * copies; ++index) {
      sum += prices[index];
      variance += errors[index] * errors[index];
    }
    quadrature.scaled(row, sum / copies, exact[row], std::sqrt(variance) / copies);
  }
  quadrature.print();
}

inline void binomial(Device& device) {
  const Option options[] = {
      {100, 100, 1, 0.20, 0.05, 0}, {100, 100, 1, 0.20, 0.05, 0.08}, {110, 100, 2, 0.30, 0.03, 0.07}, first_option(0)};
  const double expected[] = {10.448630960583, 6.541209379561, 18.619399117260, 11.623538616277};
  OptionWorkload<BinomialKernel> table(device, 4, kRunKey, [&](size_t index) { return options[index]; });
  const double* prices = computed(table);
  Comparison lattice("lattice_table", "formula");
  for (size_t row = 0; row < 4; ++row) lattice.relative(row, prices[row], expected[row]);
  lattice.print();
}

inline void black_scholes(Device& device) {
  OptionWorkload<BlackScholesKernel> first(device, 1, kRunKey, first_option);
  const double* means = computed(first);
  Comparison("first_option", "formula")
      .relative(0, means[0], 15.643579011455)
      .relative(1, means[1], 16.257314202265)
      .print();

  const Option options[] = {{42, 40, 0.5, 0.20, 0.10}, {100, 100, 1, 0.20, 0.05}, {100, 150, 0.5, 0.15, 0.02}};
  const double calls_then_puts[] = {4.75942239287154,  10.4505835721856, 0.000297137236385,
                                    0.808599372900093, 5.57352602225697, 48.5077721996116};
  OptionWorkload<BlackScholesKernel> table(device, 3, kRunKey, [&](size_t index) { return options[index]; });
  table.kernel.passes = 1;
  const double* prices = computed(table);
  Comparison formula("formula_table", "formula");
  for (size_t index = 0; index < 6; ++index) formula.relative(index, prices[index], calls_then_puts[index]);
  formula.print();
}

inline void compare_all(const std::string& workload, Device& device) {
  generator(device);
  if (workload == "lmm") lmm(device);
  if (workload == "barrier") barrier(device);
  if (workload == "binomial") binomial(device);
  if (workload == "black_scholes") black_scholes(device);
}

}  // namespace known
