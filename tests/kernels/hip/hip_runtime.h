// Enough of HIP to run the benchmark's GPU half on a CPU, as awkwardly as HIP's rules allow.
//
// Each thread of a block is a coroutine that runs alone until a shuffle or a barrier, highest lane first, so
// lanes are never in lockstep. Streams do nothing until they are waited for, and then
// the last one goes first. There is one GPU, at 0000:E5:00.0, whose wavefront width is in WAVEFRONT_WIDTH.
#pragma once

#include <strings.h>
#include <ucontext.h>

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <vector>

#define __HIP_DEVICE_COMPILE__ 1
#define __host__
#define __device__
#define __global__
#define __shared__ static
#define __launch_bounds__(threads)

struct dim3 {
  unsigned x;
  dim3(unsigned x = 0) : x(x) {}
};

inline dim3 threadIdx, blockIdx;
inline const int warpSize = std::atoi(std::getenv("WAVEFRONT_WIDTH"));

namespace emulator {

struct Lane {
  ucontext_t context;
  double offered[2];  // Two, so that a lane may start its next shuffle while others still read the last.
  unsigned shuffles;
  bool finished;
  char stack[1 << 16];
};

inline Lane lanes[64];
inline ucontext_t scheduler;
inline std::function<void()> kernel;
inline std::deque<std::vector<std::function<void()>>> streams;

inline void wait_for_other_lanes() { swapcontext(&lanes[threadIdx.x].context, &scheduler); }

inline double shuffle(double value, unsigned source) {
  const unsigned slot = lanes[threadIdx.x].shuffles++ % 2;
  lanes[threadIdx.x].offered[slot] = value;
  wait_for_other_lanes();
  return lanes[source].offered[slot];
}

inline void run_lane() {
  kernel();
  lanes[threadIdx.x].finished = true;
}

inline void prepare(Lane& lane) {
  getcontext(&lane.context);
  lane.context.uc_stack = {lane.stack, 0, sizeof lane.stack};
  lane.context.uc_link = &scheduler;
  lane.shuffles = lane.finished = 0;
  makecontext(&lane.context, run_lane, 0);
}

inline void run_grid(unsigned blocks, unsigned threads, const std::function<void()>& body) {
  kernel = body;
  for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
    for (unsigned lane = 0; lane < threads; ++lane) prepare(lanes[lane]);
    while (!lanes[0].finished) {
      for (threadIdx.x = threads; threadIdx.x-- > 0;) {
        if (lanes[threadIdx.x].finished) std::abort();  // It skipped a shuffle or a barrier.
        swapcontext(&scheduler, &lanes[threadIdx.x].context);
      }
    }
  }
}

}  // namespace emulator

inline void __syncthreads() { emulator::wait_for_other_lanes(); }
inline double __shfl_xor(double value, int mask, int) { return emulator::shuffle(value, threadIdx.x ^ mask); }

inline double __shfl_down(double value, unsigned distance, unsigned width) {
  return emulator::shuffle(value, threadIdx.x + (threadIdx.x + distance < width ? distance : 0));
}

inline double __shfl_up(double value, unsigned distance, unsigned) {
  return emulator::shuffle(value, threadIdx.x - (threadIdx.x >= distance ? distance : 0));
}

// As far off as any GPU's estimate may be.
inline double __builtin_amdgcn_rcp(double x) { return (1 + 0x1p-20) / x; }
inline double __builtin_amdgcn_rsq(double x) { return (1 - 0x1p-20) / std::sqrt(x); }

enum hipError_t { hipSuccess, hipErrorInvalidValue };
enum { hipStreamNonBlocking, hipHostMallocDefault, hipMemcpyHostToDevice, hipMemcpyDeviceToHost };
using hipStream_t = std::vector<std::function<void()>>*;

struct hipDeviceProp_t {
  const char* name = "emulated";
  int warpSize = ::warpSize;
};

#define hipLaunchKernelGGL(function, blocks, threads, shared_bytes, stream, argument) \
  (stream)->push_back([grid = blocks, block = threads, copy = argument] {             \
    emulator::run_grid(grid.x, block.x, [&] { function(copy); });                     \
  })

inline const char* hipGetErrorString(hipError_t) { return "invalid argument"; }
inline hipError_t hipGetLastError() { return hipSuccess; }
inline hipError_t hipSetDevice(int index) { return index == 5 ? hipSuccess : hipErrorInvalidValue; }
inline hipError_t hipGetDeviceProperties(hipDeviceProp_t*, int index) { return hipSetDevice(index); }

inline hipError_t hipDeviceGetByPCIBusId(int* index, const char* address) {
  return hipSetDevice(*index = strcasecmp(address, "0000:E5:00.0") ? -1 : 5);
}

inline hipError_t hipDeviceGetPCIBusId(char* address, int length, int index) {
  std::strncpy(address, "0000:E5:00.0", length);
  return hipSetDevice(index);
}

inline hipError_t hipMalloc(void** memory, size_t bytes) {
  return (*memory = std::malloc(bytes)) ? hipSuccess : hipErrorInvalidValue;
}

inline hipError_t hipFree(void* memory) {
  std::free(memory);
  return hipSuccess;
}

inline hipError_t hipHostMalloc(void** memory, size_t bytes, int) { return hipMalloc(memory, bytes); }
inline hipError_t hipHostFree(void* memory) { return hipFree(memory); }

inline hipError_t hipStreamCreateWithFlags(hipStream_t* stream, int) {
  *stream = &emulator::streams.emplace_front();
  return hipSuccess;
}

inline hipError_t hipMemcpyAsync(void* target, const void* source, size_t bytes, int, hipStream_t stream) {
  stream->push_back([=] { std::memcpy(target, source, bytes); });
  return hipSuccess;
}

inline hipError_t hipMemsetAsync(void* target, int byte, size_t bytes, hipStream_t stream) {
  stream->push_back([=] { std::memset(target, byte, bytes); });
  return hipSuccess;
}

inline hipError_t hipDeviceSynchronize() {
  for (auto& stream : emulator::streams) {
    for (const auto& operation : stream) operation();
    stream.clear();
  }
  return hipSuccess;
}
