// American calls on a Cox-Ross-Rubinstein lattice. One wavefront prices one option, with the lattice in registers.
//
// Each lane holds a run of neighbouring nodes, so a step costs one shuffle. The lattice loses a node every step;
// after each phase of 128 steps the rest are dealt out again through shared memory, which keeps the lanes busy.
// Within a phase, values are divided by the down branch's weight once per step. A node then takes two fused
// multiply-adds and a maximum.
#pragma once

#include "option.h"

struct BinomialKernel {
  static constexpr int kSteps = 1024, kPhaseSteps = 128;
  static constexpr int kSharedDoubles = kSteps;
  static constexpr int kInputColumns = 6, kOutputColumns = 1;
  static constexpr int kSlices = 4;
  OptionSlice slice;

  struct Lattice {
    double spot, strike, log_up, up_weight, down_weight;

    ON_DEVICE double spot_at(int level, int node) const { return spot * fp64::exp((2 * node - level) * log_up); }
  };

  static size_t tasks(size_t options, int) { return options; }

  template <int W>
  ON_DEVICE void run(size_t task, double* nodes) const {
    const size_t option = slice.begin + task;
    const double dt = slice.input(kYears, option) / kSteps, rate = slice.input(kRate, option);
    const double log_up = slice.input(kVolatility, option) * sqrt(dt);
    // With exp in place of expm1, the rounding of these differences would compound over 1,024 steps.
    const double up = fp64::small_expm1(log_up), down = fp64::small_expm1(-log_up);
    const double growth = fp64::small_expm1((rate - slice.input(kYieldOrBarrier, option)) * dt);
    const double scale = fp64::exp(-rate * dt) / (up - down);
    const Lattice lattice{slice.input(kSpot, option), slice.input(kStrike, option), log_up, scale * (growth - down),
                          scale * (up - growth)};

    // The last level has one node too many to share out evenly, so start from the level before it.
    for (int first = 0; first < kSteps; first += W) {
      EACH_LANE(lane) {
        const double spot = lattice.spot_at(kSteps - 1, first + lane);
        const double held = lattice.up_weight * fp64::larger(spot * (1 + up) - lattice.strike, 0.0) +
                            lattice.down_weight * fp64::larger(spot * (1 + down) - lattice.strike, 0.0);
        nodes[first + lane] = fp64::larger(held, spot - lattice.strike);
      }
    }
    roll_back<W, kSteps>(lattice, nodes);
    store_once<W>(slice.output(0, option), nodes[0]);
  }

  // Takes the level of `Count` nodes in shared memory back to the root.
  template <int W, int Count>
  ON_DEVICE static void roll_back(const Lattice& lattice, double* nodes) {
    static_assert(kPhaseSteps % W == 0, "every phase must share its nodes evenly among the lanes");
    constexpr int run = Count / W, steps = Count > kPhaseSteps ? kPhaseSteps : Count - 1;
    PerLane<double, W> value[run + 1], spot[run];
    sync_shared_memory();
    const double up_twice = fp64::exp(2 * lattice.log_up);
    EACH_LANE(lane) spot[0][lane] = lattice.spot_at(Count - 1, lane * run);
    UNROLL_ON_GPU
    for (int node = 0; node < run; ++node) {
      EACH_LANE(lane) value[node][lane] = nodes[lane * run + node];
      if (node > 0)
        EACH_LANE(lane) spot[node][lane] = spot[node - 1][lane] * up_twice;
    }

    const double odds = lattice.up_weight / lattice.down_weight, inflation = 1 / lattice.down_weight;
    const double spot_inflation = inflation * fp64::exp(lattice.log_up);
    double spot_scale = 1, strike = lattice.strike;
    for (int step = 0; step < steps; ++step) {
      spot_scale *= spot_inflation;
      strike *= inflation;
      // The last lane has no neighbour. What it gets reaches only nodes that have already left the lattice.
      value[run] = from_next_lane(value[0]);
      UNROLL_ON_GPU
      for (int node = 0; node < run; ++node) {
        EACH_LANE(lane) {
          const double held = value[node][lane] + odds * value[node + 1][lane];
          value[node][lane] = fp64::larger(held, spot[node][lane] * spot_scale - strike);
        }
      }
    }

    const double deflation = lattice.strike / strike;
    UNROLL_ON_GPU
    for (int node = 0; node < run; ++node) {
      EACH_LANE(lane) nodes[lane * run + node] = value[node][lane] * deflation;
    }
    if constexpr (Count > kPhaseSteps) {
      roll_back<W, Count - kPhaseSteps>(lattice, nodes);
    } else {
      sync_shared_memory();
    }
  }
};
