// The digest of a call's outputs: SHA-256 over the SHA-256 of each MiB, so that gigabytes can be hashed in parallel.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "host_threads.h"

class Sha256 {
 public:
  using Digest = std::array<uint8_t, 32>;

  static Digest of(const void* data, size_t length) {
    Sha256 hash;
    const auto* bytes = static_cast<const uint8_t*>(data);
    const size_t rest = length % 64, padded = rest < 56 ? 64 : 128;
    for (size_t at = 0; at < length - rest; at += 64) hash.absorb(bytes + at);
    uint8_t tail[128] = {};
    std::memcpy(tail, bytes + length - rest, rest);
    tail[rest] = 0x80;
    for (int byte = 0; byte < 8; ++byte) tail[padded - 1 - byte] = uint64_t{length} * 8 >> 8 * byte;
    for (size_t at = 0; at < padded; at += 64) hash.absorb(tail + at);
    Digest digest;
    for (int byte = 0; byte < 32; ++byte) digest[byte] = hash.state_[byte / 4] >> (24 - 8 * (byte % 4));
    return digest;
  }

 private:
  // The standard's constants are the leading fraction bits of the roots of the first primes.
  Sha256() {
    const auto fraction = [](double root) { return uint32_t((root - std::floor(root)) * 0x1p32); };
    for (int candidate = 2, found = 0; found < 64; ++candidate) {
      int divisor = 2;
      while (candidate % divisor) ++divisor;
      if (divisor < candidate) continue;
      if (found < 8) state_[found] = fraction(std::sqrt(double(candidate)));
      round_constants_[found++] = fraction(std::cbrt(double(candidate)));
    }
  }

  static uint32_t rotated(uint32_t word, int bits) { return word >> bits | word << (32 - bits); }

  void absorb(const uint8_t* block) {
    uint32_t w[64];
    for (int i = 0; i < 16; ++i, block += 4)
      w[i] = uint32_t{block[0]} << 24 | block[1] << 16 | block[2] << 8 | block[3];
    for (int i = 16; i < 64; ++i) {
      w[i] = w[i - 16] + (rotated(w[i - 15], 7) ^ rotated(w[i - 15], 18) ^ w[i - 15] >> 3) + w[i - 7] +
             (rotated(w[i - 2], 17) ^ rotated(w[i - 2], 19) ^ w[i - 2] >> 10);
    }
    std::array<uint32_t, 8> working = state_;
    for (int i = 0; i < 64; ++i) {
      const auto [a, b, c, d, e, f, g, h] = working;
      const uint32_t mixed =
          h + (rotated(e, 6) ^ rotated(e, 11) ^ rotated(e, 25)) + ((e & f) ^ (~e & g)) + round_constants_[i] + w[i];
      const uint32_t majority = (rotated(a, 2) ^ rotated(a, 13) ^ rotated(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      working = {mixed + majority, a, b, c, d + mixed, e, f, g};
    }
    for (int i = 0; i < 8; ++i) state_[i] += working[i];
  }

  std::array<uint32_t, 8> state_;
  uint32_t round_constants_[64];
};

inline std::string digest_of(const double* values, size_t count) {
  std::vector<Sha256::Digest> blocks((count + kBlockValues - 1) / kBlockValues);
  in_blocks(count, kBlockValues, [&](size_t begin, size_t end) {
    blocks[begin / kBlockValues] = Sha256::of(values + begin, (end - begin) * sizeof(double));
  });
  std::string hex;
  for (const uint8_t byte : Sha256::of(blocks.data(), blocks.size() * sizeof blocks[0])) {
    hex += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  }
  return hex;
}
