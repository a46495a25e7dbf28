// Compares one call at one size with the reference.
#pragma once

#include "digest.h"
#include "known_answers.h"
#include "reference.h"

namespace validation {

constexpr size_t kSampledOptions = 64, kSampledChunks = 16;

struct Sample {
  size_t index;
  std::vector<double> expected;
};

// Evenly spaced, the first and the last included.
inline std::vector<Sample> recompute(size_t population, size_t wanted,
                                     const std::function<std::vector<double>(size_t)>& compute) {
  std::vector<Sample> samples(std::min(wanted, population));
  in_blocks(samples.size(), 1, [&](size_t position, size_t) {
    const size_t index = position == 0 ? 0 : position * (population - 1) / (samples.size() - 1);
    samples[position] = {index, compute(index)};
  });
  return samples;
}

inline void compare_options(const std::string& name, const Workload& workload, uint32_t run_key) {
  Comparison comparison("reference", name == "barrier" ? "same_numbers" : "formula", workload.size);
  const auto price = [&](size_t index) {
    const Option option = generated_option(run_key, index);
    if (name == "barrier") return reference::barrier(option, run_key, index);
    return name == "binomial" ? reference::binomial(option) : reference::black_scholes(option);
  };
  for (const Sample& sample : recompute(workload.size, kSampledOptions, price)) {
    for (size_t column = 0; column < sample.expected.size(); ++column) {
      const size_t at = column * workload.size + sample.index;
      comparison.relative(at, workload.outputs()[at], sample.expected[column]);
    }
  }
  comparison.print();
}

inline void compare_lmm(const Workload& workload, uint32_t run_key) {
  const size_t paths = workload.size, chunks = paths / lmm::kChunkPaths;
  const double* outputs = workload.outputs();
  const auto at = [](size_t chunk, size_t field) { return (1 + chunk) * lmm::kFields + field; };

  Comparison sampled("reference", "same_numbers", paths);
  const auto chunk_sums = [&](size_t chunk) { return reference::lmm_chunk(run_key, chunk); };
  for (const Sample& sample : recompute(chunks, kSampledChunks, chunk_sums)) {
    for (size_t field = 0; field < lmm::kFields; ++field) {
      sampled.relative(at(sample.index, field), outputs[at(sample.index, field)], sample.expected[field]);
    }
  }
  sampled.print();

  double means[lmm::kFields] = {};
  for (size_t chunk = 0; chunk < chunks; ++chunk) {
    for (size_t field = 0; field < lmm::kFields; ++field) means[field] += outputs[at(chunk, field)] / paths;
  }
  means[lmm::kSquare] = std::sqrt((means[lmm::kSquare] - means[lmm::kPrice] * means[lmm::kPrice]) / (paths - 1));
  Comparison totals("totals", "same_numbers", paths);
  for (size_t field = 0; field < lmm::kFields; ++field) totals.relative(field, outputs[field], means[field]);
  totals.print();

  const double error = std::hypot(outputs[lmm::kSquare], known::kLmmPriceError);
  Comparison("model_price", "standard_errors", paths).scaled(0, outputs[lmm::kPrice], known::kLmmPrice, error).print();

  // Paths do not depend on the size, so every larger run starts with the same 128K.
  constexpr size_t known_chunks = 128;
  if (run_key != known::kRunKey || chunks < known_chunks) return;
  double price = 0;
  for (size_t chunk = 0; chunk < known_chunks; ++chunk)
    price += outputs[at(chunk, lmm::kPrice)] / (known_chunks * lmm::kChunkPaths);
  Comparison("first_128k_paths", "same_numbers", paths).relative(0, price, known::kLmmPriceAt128K).print();
}

inline void compare_all(const std::string& name, Workload& workload, uint32_t run_key) {
  const double *outputs = known::computed(workload), *end = outputs + workload.output_count;
  const auto not_finite = [](double value) { return !std::isfinite(value); };
  const size_t first = std::find_if(outputs, end, not_finite) - outputs,
               count = std::count_if(outputs + first, end, not_finite);
  Comparison("outputs_not_finite", "exact", workload.size).relative(count ? first : 0, count, 0).print();
  if (name == "lmm") {
    compare_lmm(workload, run_key);
  } else {
    compare_options(name, workload, run_key);
  }
  JsonLine("output").number("size", workload.size).text("digest", digest_of(outputs, workload.output_count)).print();
}

}  // namespace validation
