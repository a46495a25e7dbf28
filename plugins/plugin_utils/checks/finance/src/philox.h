// Philox4x32-10. A draw is a pure function of its key and counter, so every backend gets the same numbers.
#pragma once

#include "fp64_math.h"

namespace philox {

enum Stream : uint32_t { kOptionInputs = 0, kLmm = 1, kBarrier = 2 };

struct Words {
  uint32_t w0, w1, w2, w3;
};

ANYWHERE Words draw(uint32_t run_key, uint32_t stream, uint32_t block, uint32_t path, uint32_t option) {
  uint32_t w0 = block, w1 = path, w2 = option, w3 = 0;
  UNROLL
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t left = uint64_t{0xd2511f53} * w0, right = uint64_t{0xcd9e8d57} * w2;
    w0 = uint32_t(right >> 32) ^ w1 ^ (run_key + round * 0x9e3779b9);
    w1 = uint32_t(right);
    w2 = uint32_t(left >> 32) ^ w3 ^ (stream + round * 0xbb67ae85);
    w3 = uint32_t(left);
  }
  return {w0, w1, w2, w3};
}

// (the top 52 bits + 1/2) / 2^52, exactly, with no integer conversion.
ANYWHERE double uniform(uint32_t high, uint32_t low) {
  const uint64_t mantissa = (uint64_t{high} << 32 | low) >> 12;
  return fp64::same_bits<double>(0x3ff0000000000000 | mantissa) - (1 - 0x1p-53);
}

// Box-Muller.
ANYWHERE fp64::Pair normals(Words words) {
  const double radius = fp64::root(-2 * fp64::log(uniform(words.w0, words.w1)));
  const fp64::Pair direction = fp64::cos_sin(uniform(words.w2, words.w3));
  return {radius * direction.first, radius * direction.second};
}

// Draws with a zero key and counter, for which the words are published.
struct TestVectorKernel {
  static constexpr int kSharedDoubles = 1;
  uint32_t zero;  // An argument, so that the device does the work and not the compiler.
  double* words;

  template <int W>
  ON_DEVICE void run(size_t, double*) const {
    const Words drawn = draw(zero, zero, zero, zero, zero);
    store_once<W>(words, drawn.w0);
    store_once<W>(words + 1, drawn.w1);
    store_once<W>(words + 2, drawn.w2);
    store_once<W>(words + 3, drawn.w3);
  }
};

}  // namespace philox
