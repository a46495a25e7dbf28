// The CPU in a GPU's place. It has memory of its own, so the transfers are exercised along with the kernels.
#pragma once

#include <cstring>
#include <string>

#include "wave.h"

constexpr const char* kBackend = "cpu";

class Device {
 public:
  static constexpr int kStreams = 1;
  std::string address, name = "CPU";
  int width;

  Device(const std::string& label, int cpu_width) : address(label), width(cpu_width) {}

  static double* allocate(size_t count) { return new double[count]; }
  static void release(double* memory) { delete[] memory; }
  static double* allocate_pinned(size_t count) { return allocate(count); }
  static void release_pinned(double* memory) { release(memory); }

  void upload(double* target, const double* source, size_t count, int) {
    std::memcpy(target, source, count * sizeof(double));
  }

  void download(double* target, const double* source, size_t count, int) { upload(target, source, count, 0); }

  void fill_with_nan(double* target, size_t count) { std::memset(target, 0xff, count * sizeof(double)); }

  template <class Kernel>
  void launch(const Kernel& kernel, size_t tasks, int) {
#pragma omp parallel for schedule(static)
    for (size_t task = 0; task < tasks; ++task) {
      double shared[Kernel::kSharedDoubles];
      if (width == 64) {
        kernel.template run<64>(task, shared);
      } else {
        kernel.template run<32>(task, shared);
      }
    }
  }

  void finish() {}
};
