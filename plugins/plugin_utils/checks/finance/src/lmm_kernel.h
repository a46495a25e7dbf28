// A swaption portfolio in a one-factor LIBOR market model, with its 80 deltas by the pathwise adjoint.
//
// One lane follows one path. The usual adjoint stores every rate at every step, 26 KB a path. Here the loops are
// exchanged: each rate in turn goes through all its steps, and the state is one growth factor per step, held in
// registers. That recurrence can be undone exactly, so the reverse sweep needs only the 80 final rates.
// A rate's steps depend on each other, so several rates go through them together to keep the FP64 units fed.
#pragma once

#include "philox.h"

namespace lmm {

constexpr int kRates = 80, kSteps = 40, kChunkPaths = 1024;
constexpr double kTenor = 0.25, kLambda = 0.2, kInitialRate = 0.05, kNotional = 100;
constexpr int kStrikes = 3;

// A row of sums over some paths. In the row of totals: the mean price, its standard error and the mean deltas.
enum Field { kPrice, kSquare, kFirstDelta, kFields = kFirstDelta + kRates };

ANYWHERE constexpr double strike(int which) { return which == 0 ? 0.045 : which == 1 ? 0.05 : 0.055; }

ANYWHERE constexpr bool is_swap_length(int periods) {
  return periods == 4 || periods == 8 || periods == 20 || periods == 28 || periods == 40;
}

// Writes one row for each W paths. Rates are held as accruals: tenor x rate.
struct PathKernel {
  static constexpr int kSharedDoubles = 1;
  static constexpr int kTogether = 2;
  static_assert(kSteps % kTogether == 0);
  static constexpr double kDriftScale = kLambda * kLambda * kTenor;
  double* rows;
  uint32_t run_key;
  double fixed_shock;  // Unless zero, this replaces every random number.

  // exp(x) for a rate's share of the drift, which is below kDriftScale.
  ON_DEVICE static double drift_factor(double x) {
    return fp64::polynomial(x, 1.0, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120);
  }

  // `discount` is 1 / (1 + accrual).
  ON_DEVICE static double drift_share(double discount) { return kDriftScale - kDriftScale * discount; }

  template <int W>
  ON_DEVICE void run(size_t task, double*) const {
    PerLane<double, W> accrual[kRates], growth[kSteps];
    draw_growth<W>(task, accrual, growth);
    evolve<W>(growth, accrual);
    double* row = rows + task * kFields;
    Portfolio<W> portfolio = value_portfolio<W>(accrual);
    PerLane<double, W> square;
    EACH_LANE(lane) square[lane] = portfolio.price[lane] * portfolio.price[lane];
    store_once<W>(row + kPrice, sum_over_lanes(portfolio.price));
    store_once<W>(row + kSquare, sum_over_lanes(square));
    differentiate<W>(portfolio, accrual, growth, row + kFirstDelta);
  }

  // The factors pass through `spare` so that the generator's loop need not be unrolled.
  template <int W>
  ON_DEVICE void draw_growth(size_t task, PerLane<double, W>* spare, PerLane<double, W>* growth) const {
    for (int block = 0; block < kSteps / 2; ++block) {
      EACH_LANE(lane) {
        const fp64::Pair shocks = philox::normals(philox::draw(run_key, philox::kLmm, block, task * W + lane, 0));
        spare[2 * block][lane] = shocks.first;
        spare[2 * block + 1][lane] = shocks.second;
      }
    }
    for (int step = 0; step < kSteps; ++step) {
      if (fixed_shock != 0)
        EACH_LANE(lane) spare[step][lane] = fixed_shock;
      EACH_LANE(lane) spare[step][lane] = fp64::exp(kLambda * sqrt(kTenor) * spare[step][lane] - kDriftScale / 2);
    }
    UNROLL_ON_GPU
    for (int step = 0; step < kSteps; ++step) growth[step] = spare[step];
  }

  template <int W>
  ON_DEVICE static void evolve(PerLane<double, W>* growth, PerLane<double, W>* accrual) {
    for (int first = 0; first < kRates; first += kTogether) {
      PerLane<double, W> current[kTogether];
      UNROLL_ON_GPU
      for (int rate = 0; rate < kTogether; ++rate)
        EACH_LANE(lane) current[rate][lane] = kTenor * kInitialRate;
      UNROLL_ON_GPU
      for (int step = 0; step < kSteps; step += kTogether) {
        if (step < first) advance<W, false>(current, growth + step);
        if (step == first) advance<W, true>(current, growth + step);
      }
      UNROLL_ON_GPU
      for (int rate = 0; rate < kTogether; ++rate) accrual[first + rate] = current[rate];
    }
  }

  // Takes kTogether rates through as many steps. Where they are `Expiring`, each stops at the step of its own number.
  template <int W, bool Expiring>
  ON_DEVICE static void advance(PerLane<double, W>* current, PerLane<double, W>* growth) {
    UNROLL_ON_GPU
    for (int step = 0; step < kTogether; ++step) {
      UNROLL_ON_GPU
      for (int rate = Expiring ? step + 1 : 0; rate < kTogether; ++rate) {
        EACH_LANE(lane) {
          growth[step][lane] *= drift_factor(drift_share(fp64::reciprocal(1 + current[rate][lane])));
          current[rate][lane] *= growth[step][lane];
        }
      }
    }
  }

  // Undoes `advance`, and carries the adjoints back.
  template <int W, bool Expiring>
  ON_DEVICE static void retreat(PerLane<double, W>* current, PerLane<double, W>* adjoint, PerLane<double, W>* shrink,
                                PerLane<double, W>* growth_adjoint) {
    UNROLL_ON_GPU
    for (int step = kTogether - 1; step >= 0; --step) {
      UNROLL_ON_GPU
      for (int rate = kTogether - 1; rate >= (Expiring ? step + 1 : 0); --rate) {
        EACH_LANE(lane) {
          current[rate][lane] *= shrink[step][lane];
          const double discount = fp64::reciprocal(1 + current[rate][lane]), drift = drift_share(discount);
          shrink[step][lane] *= drift_factor(drift);
          growth_adjoint[step][lane] += adjoint[rate][lane];
          adjoint[rate][lane] += growth_adjoint[step][lane] * (drift * discount);
        }
      }
    }
  }

  template <int W>
  struct Portfolio {
    PerLane<double, W> price, discount, bond;
    PerLane<double, W> coupon,
        exposure;                    // In the reverse sweep: the fixed payments that a rate discounts, and their value.
    PerLane<uint64_t, W> exercised;  // A bit for each swaption, the last in the lowest.
  };

  template <int W>
  ON_DEVICE static Portfolio<W> value_portfolio(const PerLane<double, W>* accrual) {
    PerLane<double, W> payoff, compounded, bond, annuity;
    Portfolio<W> portfolio;
    EACH_LANE(lane) {
      payoff[lane] = annuity[lane] = portfolio.coupon[lane] = portfolio.exposure[lane] = 0;
      compounded[lane] = bond[lane] = 1;
      portfolio.exercised[lane] = 0;
    }
    for (int periods = 1; periods <= kRates - kSteps; ++periods) {
      EACH_LANE(lane) {
        compounded[lane] *= 1 + accrual[periods - 1][lane];
        bond[lane] *= fp64::reciprocal(1 + accrual[kSteps + periods - 1][lane]);
        annuity[lane] += kTenor * bond[lane];
      }
      if (!is_swap_length(periods)) continue;
      for (int which = 0; which < kStrikes; ++which) {
        EACH_LANE(lane) {
          const double swap = 1 - bond[lane] - strike(which) * annuity[lane];
          payoff[lane] += fp64::larger(swap, 0.0);
          portfolio.exercised[lane] = portfolio.exercised[lane] << 1 | (swap > 0);
        }
      }
    }
    EACH_LANE(lane) {
      portfolio.discount[lane] = kNotional / compounded[lane];
      portfolio.price[lane] = portfolio.discount[lane] * payoff[lane];
    }
    portfolio.bond = bond;
    return portfolio;
  }

  // The adjoint of a final rate. It takes the portfolio apart, so the rates must come from the last to the first.
  template <int W>
  ON_DEVICE static PerLane<double, W> final_adjoint(Portfolio<W>& portfolio, int rate,
                                                    const PerLane<double, W>& accrual) {
    PerLane<double, W> adjoint;
    if (is_swap_length(rate - kSteps + 1)) {
      for (int which = kStrikes - 1; which >= 0; --which) {
        EACH_LANE(lane) {
          const bool exercised = portfolio.exercised[lane] & 1;
          portfolio.exercised[lane] >>= 1;
          portfolio.coupon[lane] += exercised ? kTenor * strike(which) : 0.0;
          portfolio.exposure[lane] += exercised ? portfolio.bond[lane] : 0.0;
        }
      }
    }
    if (rate >= kSteps) {
      EACH_LANE(lane) {
        portfolio.exposure[lane] += portfolio.coupon[lane] * portfolio.bond[lane];
        portfolio.bond[lane] *= 1 + accrual[lane];
        adjoint[lane] = portfolio.discount[lane] * portfolio.exposure[lane];
      }
    } else {
      EACH_LANE(lane) adjoint[lane] = -portfolio.price[lane];
    }
    EACH_LANE(lane) adjoint[lane] *= accrual[lane] * fp64::reciprocal(1 + accrual[lane]);
    return adjoint;
  }

  // The reverse sweep. Adjoints are taken with respect to logarithms, which turns each product into a sum.
  template <int W>
  ON_DEVICE static void differentiate(Portfolio<W>& portfolio, const PerLane<double, W>* accrual,
                                      PerLane<double, W>* growth, double* deltas) {
    PerLane<double, W>* const shrink = growth;
    PerLane<double, W> growth_adjoint[kSteps];
    UNROLL_ON_GPU
    for (int step = 0; step < kSteps; ++step) {
      EACH_LANE(lane) {
        shrink[step][lane] = fp64::reciprocal(growth[step][lane]);
        growth_adjoint[step][lane] = 0;
      }
    }

    for (int first = kRates - kTogether; first >= 0; first -= kTogether) {
      PerLane<double, W> current[kTogether], adjoint[kTogether];
      UNROLL_ON_GPU
      for (int rate = 0; rate < kTogether; ++rate) current[rate] = accrual[first + rate];
      UNROLL_ON_GPU
      for (int rate = kTogether - 1; rate >= 0; --rate)
        adjoint[rate] = final_adjoint<W>(portfolio, first + rate, current[rate]);
      UNROLL_ON_GPU
      for (int step = kSteps - kTogether; step >= 0; step -= kTogether) {
        if (step == first) retreat<W, true>(current, adjoint, shrink + step, growth_adjoint + step);
        if (step < first) retreat<W, false>(current, adjoint, shrink + step, growth_adjoint + step);
      }
      double sums[kTogether];
      UNROLL_ON_GPU
      for (int rate = 0; rate < kTogether; ++rate) sums[rate] = sum_over_lanes(adjoint[rate]);
      UNROLL_ON_GPU
      for (int rate = 0; rate < kTogether; ++rate)
        store_once<W>(deltas + first + rate, sums[rate] * (1 / kInitialRate));
    }
  }
};

// Adds up the rows of each chunk of 1,024 paths. A lane takes a field.
struct ChunkKernel {
  static constexpr int kSharedDoubles = 1;
  const double* rows;
  double* chunks;

  template <int W>
  ON_DEVICE void run(size_t chunk, double*) const {
    constexpr int rows_per_chunk = kChunkPaths / W;
    EACH_LANE(lane) {
      for (int field = lane; field < kFields; field += W) {
        double sum = 0;
        for (int row = 0; row < rows_per_chunk; ++row) sum += rows[(chunk * rows_per_chunk + row) * kFields + field];
        chunks[chunk * kFields + field] = sum;
      }
    }
  }
};

// Writes the row of totals. A wavefront takes a field.
struct TotalKernel {
  static constexpr int kSharedDoubles = 1;
  const double* chunks;
  size_t chunk_count;
  double* totals;

  template <int W>
  ON_DEVICE double mean(size_t field) const {
    PerLane<double, W> sum;
    EACH_LANE(lane) {
      sum[lane] = 0;
      for (size_t chunk = lane; chunk < chunk_count; chunk += W) sum[lane] += chunks[chunk * kFields + field];
    }
    return sum_over_lanes(sum) / (chunk_count * kChunkPaths);
  }

  template <int W>
  ON_DEVICE void run(size_t field, double*) const {
    double total = mean<W>(field);
    if (field == kSquare) {
      const double price = mean<W>(kPrice);
      total = sqrt(fp64::larger(total - price * price, 0.0) / (chunk_count * kChunkPaths - 1));
    }
    store_once<W>(totals + field, total);
  }
};

}  // namespace lmm
