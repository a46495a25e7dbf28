// European calls and puts by the Black-Scholes formula, 100 passes each. One lane prices one option.
#pragma once

#include "option.h"

struct BlackScholesKernel {
  static constexpr int kSharedDoubles = 1;
  static constexpr int kInputColumns = 5, kOutputColumns = 2;
  static constexpr int kSlices = 32;  // Transfers take longer than the arithmetic, so overlap them finely.
  static constexpr int kPasses = 100;
  static constexpr double kSpotBump = 1e-6;
  OptionSlice slice;
  int passes = kPasses;

  static size_t tasks(size_t options, int width) { return (options + width - 1) / width; }

  template <int W>
  ON_DEVICE void run(size_t task, double*) const {
    const size_t first = slice.begin + task * W;
    PerLane<double, W> spot, strike, years, volatility, rate;
    EACH_LANE(lane) {
      // Lanes past the end repeat the last option and store nothing.
      const size_t option = first + lane < slice.end ? first + lane : slice.end - 1;
      spot[lane] = slice.input(kSpot, option);
      strike[lane] = slice.input(kStrike, option);
      years[lane] = slice.input(kYears, option);
      volatility[lane] = slice.input(kVolatility, option);
      rate[lane] = slice.input(kRate, option);
    }
    PerLane<double, W> present_strike, per_present_strike, deviation, per_deviation, calls, puts;
    EACH_LANE(lane) {
      present_strike[lane] = strike[lane] * fp64::exp(-rate[lane] * years[lane]);
      per_present_strike[lane] = 1 / present_strike[lane];
      deviation[lane] = volatility[lane] * sqrt(years[lane]);
      per_deviation[lane] = 1 / deviation[lane];
      calls[lane] = puts[lane] = 0;
    }
    for (int pass = 0; pass < passes; ++pass) {
      const double bump = 1 + pass * kSpotBump;
      // Three short loops keep several lanes in flight on a CPU. On a GPU they are one straight line.
      PerLane<double, W> moneyness, d1, bell;
      EACH_LANE(lane) {
        moneyness[lane] = spot[lane] * bump * per_present_strike[lane];
        d1[lane] = fp64::log(moneyness[lane]) * per_deviation[lane] + 0.5 * deviation[lane];
      }
      EACH_LANE(lane) bell[lane] = fp64::bell(d1[lane]);
      EACH_LANE(lane) {
        // The bell at d2 is that at d1 times the moneyness, which saves an exp.
        const double n2 = fp64::normal_cdf(d1[lane] - deviation[lane], bell[lane] * moneyness[lane]);
        const double n1 = fp64::normal_cdf(d1[lane], bell[lane]), bumped = spot[lane] * bump;
        const double call = bumped * n1 - present_strike[lane] * n2;
        calls[lane] += call;
        puts[lane] += call + (present_strike[lane] - bumped);
      }
    }
    EACH_LANE(lane) {
      if (first + lane < slice.end) {
        *slice.output(0, first + lane) = calls[lane] / passes;
        *slice.output(1, first + lane) = puts[lane] / passes;
      }
    }
  }
};
