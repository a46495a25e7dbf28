// American calls on a Cox-Ross-Rubinstein lattice. One wavefront prices one option, with the lattice in registers.
//
// Each lane holds a run of neighbouring nodes, so a step costs one shuffle. Steps lean up and down in turn, which
// leaves every register at the same two prices: what exercise pays there is worked out once. Within a lane, values
// are divided by the down branch's weight once for each rise in price. A node then takes one fused multiply-add and
// a maximum. After each phase of 128 steps the nodes that remain are dealt out again, which keeps the lanes busy.
#pragma once

#include "option.h"

struct BinomialKernel {
  static constexpr int kSteps = 1024, kPhaseSteps = 128, kNodesPerGap = 16;
  static constexpr int kSharedDoubles = kSteps + kSteps / kNodesPerGap;
  static constexpr int kInputColumns = 6, kOutputColumns = 1;
  static constexpr int kSlices = 4;
  OptionSlice slice;

  struct Lattice {
    double spot, strike, log_up, up, up_weight, down_weight;

    ON_DEVICE double spot_at(int level, int node) const { return spot * fp64::exp((2 * node - level) * log_up); }

    ON_DEVICE double value(double spot_here, double below, double above) const {
      return fp64::larger(down_weight * below + up_weight * above, spot_here - strike);
    }
  };

  // The gaps keep lanes whose runs are a power of two apart out of one memory bank.
  ON_DEVICE static double& stored(double* nodes, unsigned node) { return nodes[node + node / kNodesPerGap]; }

  static size_t tasks(size_t options, int) { return options; }

  template <int W>
  ON_DEVICE void run(size_t task, double* nodes) const {
    const size_t option = slice.begin + task;
    const double dt = slice.input(kYears, option) / kSteps, rate = slice.input(kRate, option);
    const double spot = slice.input(kSpot, option), strike = slice.input(kStrike, option);
    const double log_up = slice.input(kVolatility, option) * sqrt(dt);
    // With exp in place of expm1, the rounding of these differences would compound over 1,024 steps.
    const double up = fp64::small_expm1(log_up), down = fp64::small_expm1(-log_up);
    const double growth = fp64::small_expm1((rate - slice.input(kYieldOrBarrier, option)) * dt);
    const double scale = fp64::exp(-rate * dt) / (up - down);
    const Lattice lattice{spot, strike, log_up, 1 + up, scale * (growth - down), scale * (up - growth)};

    // The last level has one node too many to share out evenly, so start from the level before it.
    PerLane<double, W> price;
    EACH_LANE(lane) price[lane] = lattice.spot_at(kSteps - 1, lane);
    const double up_a_row = fp64::exp(2 * W * log_up);
    for (int first = 0; first < kSteps; first += W) {
      EACH_LANE(lane) {
        stored(nodes, first + lane) = lattice.value(price[lane], fp64::larger(price[lane] * (1 + down) - strike, 0.0),
                                                    fp64::larger(price[lane] * (1 + up) - strike, 0.0));
        price[lane] *= up_a_row;
      }
    }
    roll_back<W, kSteps>(lattice, nodes);
    store_once<W>(slice.output(0, option), lattice.value(spot, stored(nodes, 0), stored(nodes, 1)));
  }

  // Takes the level of `Count` nodes in shared memory back to the level of two.
  template <int W, int Count>
  ON_DEVICE static void roll_back(const Lattice& lattice, double* nodes) {
    static_assert(kPhaseSteps % W == 0, "every phase must share its nodes evenly among the lanes");
    constexpr int run = Count / W, steps = Count > kPhaseSteps ? kPhaseSteps : Count - 2;
    PerLane<double, W> value[run], exercise[run], exercise_above[run], spot;
    sync_shared_memory();
    EACH_LANE(lane) spot[lane] = lattice.spot_at(Count - 1, lane * run);
    const double inflation = fp64::reciprocal(lattice.down_weight);
    double scale = 1;
    UNROLL_ON_GPU
    for (int node = 0; node < run; ++node) {
      EACH_LANE(lane) {
        value[node][lane] = stored(nodes, lane * run + node) * scale;
        exercise[node][lane] = (spot[lane] - lattice.strike) * scale;
        spot[lane] *= lattice.up;
        exercise_above[node][lane] = (spot[lane] - lattice.strike) * (scale * inflation);
        spot[lane] *= lattice.up;
      }
      scale = scale * inflation * inflation;
    }

    // The outer lanes lack a neighbour. What they get reaches only nodes that have already left the lattice.
    const double odds = lattice.up_weight * lattice.down_weight;
    const double odds_of_next_lane = odds * scale, scale_of_previous_lane = fp64::reciprocal(scale);
    for (int step = 0; step < steps; step += 2) {
      const PerLane<double, W> next = from_next_lane(value[0]);
      UNROLL_ON_GPU
      for (int node = 0; node < run - 1; ++node) {
        EACH_LANE(lane) {
          const double held = value[node][lane] + odds * value[node + 1][lane];
          value[node][lane] = fp64::larger(held, exercise_above[node][lane]);
        }
      }
      EACH_LANE(lane) {
        const double held = value[run - 1][lane] + odds_of_next_lane * next[lane];
        value[run - 1][lane] = fp64::larger(held, exercise_above[run - 1][lane]);
      }
      const PerLane<double, W> previous = from_previous_lane(value[run - 1]);
      UNROLL_ON_GPU
      for (int node = run - 1; node > 0; --node) {
        EACH_LANE(lane) {
          const double held = value[node - 1][lane] + odds * value[node][lane];
          value[node][lane] = fp64::larger(held, exercise[node][lane]);
        }
      }
      EACH_LANE(lane) {
        const double held = scale_of_previous_lane * previous[lane] + odds * value[0][lane];
        value[0][lane] = fp64::larger(held, exercise[0][lane]);
      }
    }

    double deflation = 1;
    UNROLL_ON_GPU
    for (int node = 0; node < run; ++node) {
      // Nodes that left at the bottom wrap round to the top, where none is read again.
      EACH_LANE(lane) stored(nodes, unsigned(lane * run + node - steps / 2) % kSteps) = value[node][lane] * deflation;
      deflation *= lattice.down_weight * lattice.down_weight;
    }
    if constexpr (Count > kPhaseSteps) {
      roll_back<W, Count - kPhaseSteps>(lattice, nodes);
    } else {
      sync_shared_memory();
    }
  }
};
