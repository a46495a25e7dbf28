// Branch-free FP64 functions over the ranges that the kernels need, accurate to a few units in the last place.
// Lanes never diverge in them, CPU compilers vectorise them, and the arithmetic that the CPU tests cover is the
// arithmetic that a GPU runs. The reference uses the C library instead.
#pragma once

#include <cmath>
#include <cstring>

#include "wave.h"

namespace fp64 {

constexpr double kLn2High = 0x1.62e42fee00000p-1;
constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
// Adding this rounds to a whole number and leaves that number in the low bits.
constexpr double kRounder = 0x1.8p52;

template <class To, class From>
ANYWHERE To same_bits(From from) {
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

ANYWHERE double larger(double a, double b) {
#ifdef __HIP__
  return fmax(a, b);
#else
  return a > b ? a : b;  // On x86 and NVIDIA's GPUs, fmax spends instructions on NaN.
#endif
}

// A GPU divides and takes roots by refining an estimate, of 20 bits or more. For positive, normal x one cubic step
// is enough, at under half the cost of the operators, which round exactly and handle every case.
#if defined(__HIP_DEVICE_COMPILE__)
#define FINANCE_ESTIMATES
ON_DEVICE double reciprocal_estimate(double x) { return __builtin_amdgcn_rcp(x); }
ON_DEVICE double reciprocal_root_estimate(double x) { return __builtin_amdgcn_rsq(x); }
#elif defined(__CUDA_ARCH__)
#define FINANCE_ESTIMATES
ON_DEVICE double reciprocal_estimate(double x) {
  asm("rcp.approx.ftz.f64 %0, %0;" : "+d"(x));
  return x;
}
ON_DEVICE double reciprocal_root_estimate(double x) {
  asm("rsqrt.approx.ftz.f64 %0, %0;" : "+d"(x));
  return x;
}
#endif

ANYWHERE double reciprocal(double x) {
#ifdef FINANCE_ESTIMATES
  const double estimate = reciprocal_estimate(x), error = 1 - x * estimate;
  return estimate + estimate * (error + error * error);
#else
  return 1 / x;
#endif
}

ANYWHERE double root(double x) {
#ifdef FINANCE_ESTIMATES
  const double inverse = reciprocal_root_estimate(x), estimate = x * inverse, error = 1 - estimate * inverse;
  return estimate + estimate * error * (0.5 + 0.375 * error);
#else
  return std::sqrt(x);
#endif
}

ANYWHERE double polynomial(double, double constant) { return constant; }

// Coefficients in rising order.
template <class... Higher>
ANYWHERE double polynomial(double x, double constant, Higher... higher) {
  return constant + x * polynomial(x, higher...);
}

// exp(x) - 1 for |x| <= ln(2) / 2.
ANYWHERE double small_expm1(double x) {
  return x * polynomial(x, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320, 1.0 / 362880,
                        1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800);
}

// For x < 700. Anything below -700 is taken as -700.
ANYWHERE double exp(double x) {
  x = larger(x, -700.0);
  const double rounded = x * 1.4426950408889634 + kRounder;
  const double twos = rounded - kRounder;
  const double mantissa = 1 + small_expm1(x - twos * kLn2High - twos * kLn2Low);
  return same_bits<double>(same_bits<uint64_t>(mantissa) + (same_bits<uint64_t>(rounded) << 52));
}

// For positive, normal x.
ANYWHERE double log(double x) {
  constexpr uint64_t one = 0x3ff0000000000000, root_half = 0x3fe6a09e667f3bcd, two_to_52 = 0x4330000000000000;
  const uint64_t bits = same_bits<uint64_t>(x);
  const uint64_t exponent = (bits + (one - root_half)) >> 52;
  const double mantissa = same_bits<double>(bits + one - (exponent << 52));  // From sqrt(1/2) to sqrt(2).
  const double twos = same_bits<double>(two_to_52 | exponent) - (0x1p52 + 1023);
  const double s = (mantissa - 1) * reciprocal(mantissa + 1);
  const double series = polynomial(s * s, 2.0, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13, 2.0 / 15,
                                   2.0 / 17, 2.0 / 19, 2.0 / 21);
  return twos * kLn2High + (twos * kLn2Low + s * series);
}

struct Pair {
  double first, second;
};

// cos(2 pi turns) and sin(2 pi turns), for turns from 0 to 1.
ANYWHERE Pair cos_sin(double turns) {
  const double rounded = 4 * turns + kRounder;
  const uint64_t quarter = same_bits<uint64_t>(rounded);
  const double x = (4 * turns - (rounded - kRounder)) * 1.5707963267948966;
  const uint64_t cosine =
      same_bits<uint64_t>(polynomial(x * x, 1.0, -1.0 / 2, 1.0 / 24, -1.0 / 720, 1.0 / 40320, -1.0 / 3628800,
                                     1.0 / 479001600, -1.0 / 87178291200, 1.0 / 20922789888000));
  const uint64_t sine = same_bits<uint64_t>(x * polynomial(x * x, 1.0, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880,
                                                           -1.0 / 39916800, 1.0 / 6227020800, -1.0 / 1307674368000));
  // An odd quarter turn swaps the two, and each half turn flips a sign.
  const uint64_t swap = (cosine ^ sine) & (0 - (quarter & 1));
  return {same_bits<double>(cosine ^ swap ^ ((quarter + 1) >> 1 << 63)),
          same_bits<double>(sine ^ swap ^ (quarter >> 1 << 63))};
}

ANYWHERE double bell(double x) { return exp(-0.5 * x * x); }

// N(x), given bell(x).
// The polynomial is a Chebyshev fit of (z + 5) exp(z^2 / 2) N(-z) in (z - 5) / (z + 5), within 2e-16 for z up to 10.
ANYWHERE double normal_cdf(double x, double bell_at_x) {
  const double z = fabs(x), inverse = reciprocal(z + 5);
  const double fit =
      polynomial((z - 5) * inverse, 0.7691930497500628, -0.6653825028900568, 0.4953056159700597, -0.3135331566712267,
                 0.16502036616378712, -0.069118638718255, 0.020795066987005208, -0.0029933762411065686,
                 -0.0007978714762414088, 0.0005448897377438579, -5.937280789478031e-05, -4.9696674979920636e-05,
                 1.6775984436204844e-05, 3.8859755826414135e-06, -3.1991708116400536e-06, -8.5478516108122e-07,
                 1.887414892078547e-07, 7.040935218282019e-08);
  const double tail = fit * inverse * bell_at_x;
  return x > 0 ? 1 - tail : tail;
}

}  // namespace fp64
