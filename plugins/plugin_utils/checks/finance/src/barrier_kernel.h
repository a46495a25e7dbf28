// Up-and-in calls by Monte Carlo. One wavefront prices one option, and its lanes share the paths.
#pragma once

#include "option.h"

struct BarrierKernel {
  static constexpr int kSharedDoubles = 1;
  static constexpr int kInputColumns = 6, kOutputColumns = 2;
  static constexpr int kSlices = 1;  // Under 2 MB cross the bus: there is nothing to hide.
  static constexpr int kPaths = 1024, kSteps = 64;
  OptionSlice slice;

  static size_t tasks(size_t options, int) { return options; }

  template <int W>
  ON_DEVICE void run(size_t task, double*) const {
    const size_t option = slice.begin + task;
    const double spot = slice.input(kSpot, option), strike = slice.input(kStrike, option);
    const double years = slice.input(kYears, option), rate = slice.input(kRate, option);
    const double volatility = slice.input(kVolatility, option);
    const double log_barrier = fp64::log(slice.input(kYieldOrBarrier, option) / spot);
    const double drift = (rate - 0.5 * volatility * volatility) * (years / kSteps);
    const double diffusion = volatility * sqrt(years / kSteps);

    PerLane<double, W> payoffs, squares;
    EACH_LANE(lane) payoffs[lane] = squares[lane] = 0;
    for (int first_path = 0; first_path < kPaths; first_path += W) {
      PerLane<double, W> log_return, highest;
      EACH_LANE(lane) {
        log_return[lane] = 0;
        highest[lane] = -HUGE_VAL;
      }
      for (int block = 0; block < kSteps / 2; ++block) {
        PerLane<philox::Words, W> words;
        EACH_LANE(lane) words[lane] = philox::draw(slice.run_key, philox::kBarrier, block, first_path + lane, option);
        EACH_LANE(lane) {
          const fp64::Pair shocks = philox::normals(words[lane]);
          const double between = log_return[lane] + (drift + diffusion * shocks.first);
          log_return[lane] = between + (drift + diffusion * shocks.second);
          highest[lane] = fp64::larger(highest[lane], fp64::larger(between, log_return[lane]));
        }
      }
      EACH_LANE(lane) {
        const double call = fp64::larger(spot * fp64::exp(log_return[lane]) - strike, 0.0);
        const double payoff = highest[lane] >= log_barrier ? call : 0.0;
        payoffs[lane] += payoff;
        squares[lane] += payoff * payoff;
      }
    }
    const double discount = fp64::exp(-rate * years);
    const double mean = sum_over_lanes(payoffs) / kPaths;
    const double variance_of_mean = (sum_over_lanes(squares) / kPaths - mean * mean) / (kPaths - 1);
    store_once<W>(slice.output(0, option), discount * mean);
    store_once<W>(slice.output(1, option), discount * sqrt(variance_of_mean));
  }
};
