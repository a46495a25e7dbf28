// Prints what a card can do at best: FP64 operations a second, and bytes a second from pinned host memory.
// Takes the card's PCI address, the wavefronts to launch and the doubles to upload.
#include <cstdio>
#include <numeric>

#include "timing.h"

struct MultiplyAddKernel {
  static constexpr int kSharedDoubles = 1, kChains = 16, kRounds = 4096;
  double factor;  // An argument, so that the device does the work and not the compiler.
  double* sums;

  template <int W>
  ON_DEVICE void run(size_t task, double*) const {
    PerLane<double, W> chains[kChains];
    UNROLL
    for (int chain = 0; chain < kChains; ++chain)
      EACH_LANE(lane) chains[chain][lane] = chain + lane + task;
    for (int round = 0; round < kRounds; ++round) {
      UNROLL
      for (int chain = 0; chain < kChains; ++chain)
        EACH_LANE(lane) chains[chain][lane] += factor * chains[chain][lane];
    }
    UNROLL
    for (int chain = 1; chain < kChains; ++chain)
      EACH_LANE(lane) chains[0][lane] += chains[chain][lane];
    store_once<W>(sums + task, sum_over_lanes(chains[0]));
  }
};

double shortest_s(Device& device, const std::function<void()>& work) {
  CallTimes times;
  while (times.count < 20) {
    const double before = seconds_on(CLOCK_MONOTONIC);
    work();
    device.finish();
    times.add(seconds_on(CLOCK_MONOTONIC) - before);
  }
  return times.fastest;
}

int main(int count, char** words) {
  if (count != 4) return std::fputs("usage: gpu_peaks ADDRESS WAVEFRONTS DOUBLES\n", stderr), 1;
  Device device(words[1], 64);
  const size_t tasks = std::stoul(words[2]), doubles = std::stoul(words[3]);
  const Memory sums = device_memory(tasks), source = pinned_memory(doubles), target = device_memory(doubles);
  std::iota(source.get(), source.get() + doubles, 0.1);
  const double operations = 2.0 * MultiplyAddKernel::kChains * MultiplyAddKernel::kRounds * device.width * tasks;
  const double compute_s =
      shortest_s(device, [&] { device.launch(MultiplyAddKernel{1e-4 / 3, sums.get()}, tasks, 0); });
  const double upload_s = shortest_s(device, [&] { device.upload(target.get(), source.get(), doubles, 0); });
  std::printf("%g %g\n", operations / compute_s, doubles * sizeof(double) / upload_s);
}
