// The programming model of the kernels: one wavefront of W lanes works on one task.
//
// On a GPU each lane is a thread, EACH_LANE runs its body once and PerLane is a register. On a CPU EACH_LANE is a
// loop that the compiler vectorises and PerLane is an array. Both run the same indexing and reductions.
#pragma once

#include <cstddef>
#include <cstdint>

#if defined(__HIP__)
#include <hip/hip_runtime.h>
#define FINANCE_GPU
#elif defined(__CUDACC__)
#include <cuda_runtime.h>
#define FINANCE_GPU
#endif

#ifdef FINANCE_GPU

#define ON_DEVICE __device__ inline __attribute__((always_inline))
#define ANYWHERE __host__ __device__ inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
// An array stays in registers only if every index is a constant.
#define UNROLL_ON_GPU UNROLL
#define EACH_LANE(lane) if (const int lane = threadIdx.x; true)

template <class T, int W>
struct PerLane {
  T own;
  ON_DEVICE T& operator[](int) { return own; }
  ON_DEVICE const T& operator[](int) const { return own; }
};

// The last lane keeps its own value.
template <int W>
ON_DEVICE PerLane<double, W> from_next_lane(const PerLane<double, W>& values) {
#ifdef __HIP__
  return {__shfl_down(values.own, 1, W)};
#else
  return {__shfl_down_sync(0xffffffff, values.own, 1, W)};
#endif
}

// The first lane keeps its own value.
template <int W>
ON_DEVICE PerLane<double, W> from_previous_lane(const PerLane<double, W>& values) {
#ifdef __HIP__
  return {__shfl_up(values.own, 1, W)};
#else
  return {__shfl_up_sync(0xffffffff, values.own, 1, W)};
#endif
}

template <int W>
ON_DEVICE PerLane<double, W> from_partner_lane(const PerLane<double, W>& values, int distance) {
#ifdef __HIP__
  return {__shfl_xor(values.own, distance, W)};
#else
  return {__shfl_xor_sync(0xffffffff, values.own, distance, W)};
#endif
}

ON_DEVICE void sync_shared_memory() { __syncthreads(); }

#else

#define ON_DEVICE inline
#define ANYWHERE inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#define UNROLL_ON_GPU
#define EACH_LANE(lane) for (int lane = 0; lane < W; ++lane)

template <class T, int W>
struct alignas(64) PerLane {
  T lanes[W];
  T& operator[](int lane) { return lanes[lane]; }
  const T& operator[](int lane) const { return lanes[lane]; }
};

template <int W>
PerLane<double, W> from_next_lane(const PerLane<double, W>& values) {
  PerLane<double, W> shuffled;
  for (int lane = 0; lane < W - 1; ++lane) shuffled[lane] = values[lane + 1];
  shuffled[W - 1] = values[W - 1];
  return shuffled;
}

template <int W>
PerLane<double, W> from_previous_lane(const PerLane<double, W>& values) {
  PerLane<double, W> shuffled;
  for (int lane = 1; lane < W; ++lane) shuffled[lane] = values[lane - 1];
  shuffled[0] = values[0];
  return shuffled;
}

template <int W>
PerLane<double, W> from_partner_lane(const PerLane<double, W>& values, int distance) {
  PerLane<double, W> shuffled;
  EACH_LANE(lane) shuffled[lane] = values[lane ^ distance];
  return shuffled;
}

inline void sync_shared_memory() {}

#endif

// A butterfly: the order of the additions depends on W alone, so the sum is repeatable to the bit.
template <int W>
ON_DEVICE double sum_over_lanes(const PerLane<double, W>& terms) {
  PerLane<double, W> values = terms;
  UNROLL_ON_GPU
  for (int distance = W / 2; distance > 0; distance /= 2) {
    const auto partner = from_partner_lane(values, distance);
    EACH_LANE(lane) values[lane] += partner[lane];
  }
  return values[0];
}

// Stores a value that all lanes agree on.
template <int W>
ON_DEVICE void store_once(double* target, double value) {
  EACH_LANE(lane) {
    if (lane == 0) *target = value;
  }
}
