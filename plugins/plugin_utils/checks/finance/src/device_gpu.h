// A GPU through HIP or CUDA, whose runtimes differ only in their prefix.
#pragma once

#include <stdexcept>
#include <string>

#include "wave.h"

#ifdef __HIP__
#define RUNTIME(name) hip##name
using DeviceProperties = hipDeviceProp_t;
constexpr const char* kBackend = "hip";
#else
#define RUNTIME(name) cuda##name
using DeviceProperties = cudaDeviceProp;
constexpr const char* kBackend = "cuda";
#endif
#define CHECKED(name, ...) require_success(RUNTIME(name)(__VA_ARGS__), #name)

inline void require_success(RUNTIME(Error_t) status, const std::string& action) {
  if (status != RUNTIME(Success)) throw std::runtime_error(action + ": " + RUNTIME(GetErrorString)(status));
}

// A block is one wavefront. The width is a constant of the target, so only one branch is compiled.
template <class Kernel>
__global__ void __launch_bounds__(64) run_tasks(const Kernel kernel) {
  __shared__ double shared[Kernel::kSharedDoubles];
#ifdef __HIP__
  if (warpSize == 64) return kernel.template run<64>(blockIdx.x, shared);
#endif
  kernel.template run<32>(blockIdx.x, shared);
}

class Device {
 public:
  static constexpr int kStreams = 4;
  std::string address, name;
  int width;

  // The runtime numbers GPUs in an order of its own, so the choice is by PCI address.
  Device(const std::string& wanted, int /*cpu_width*/) {
    int index = 0;
    require_success(RUNTIME(DeviceGetByPCIBusId)(&index, wanted.c_str()), "no usable GPU at " + wanted);
    CHECKED(SetDevice, index);
    char found[32] = {};
    CHECKED(DeviceGetPCIBusId, found, int(sizeof found), index);
    DeviceProperties properties;
    CHECKED(GetDeviceProperties, &properties, index);
    address = found;
    name = properties.name;
    width = properties.warpSize;
    if (width != 32 && width != 64) throw std::runtime_error("the wavefront is neither 32 nor 64 lanes wide");
    for (auto& stream : streams_) CHECKED(StreamCreateWithFlags, &stream, RUNTIME(StreamNonBlocking));
  }

  static double* allocate(size_t count) {
    void* memory = nullptr;
    CHECKED(Malloc, &memory, count * sizeof(double));
    return static_cast<double*>(memory);
  }

  static void release(double* memory) { (void)RUNTIME(Free)(memory); }

  static double* allocate_pinned(size_t count) {
    void* memory = nullptr;
#ifdef __HIP__
    CHECKED(HostMalloc, &memory, count * sizeof(double), hipHostMallocDefault);
#else
    CHECKED(MallocHost, &memory, count * sizeof(double));
#endif
    return static_cast<double*>(memory);
  }

  static void release_pinned(double* memory) {
#ifdef __HIP__
    (void)hipHostFree(memory);
#else
    (void)cudaFreeHost(memory);
#endif
  }

  void upload(double* target, const double* source, size_t count, int stream) {
    CHECKED(MemcpyAsync, target, source, count * sizeof(double), RUNTIME(MemcpyHostToDevice), streams_[stream]);
  }

  void download(double* target, const double* source, size_t count, int stream) {
    CHECKED(MemcpyAsync, target, source, count * sizeof(double), RUNTIME(MemcpyDeviceToHost), streams_[stream]);
  }

  void fill_with_nan(double* target, size_t count) {
    CHECKED(MemsetAsync, target, 0xff, count * sizeof(double), streams_[0]);
    finish();
  }

  template <class Kernel>
  void launch(const Kernel& kernel, size_t tasks, int stream) {
    const dim3 blocks(tasks), threads(width);
#ifdef __HIP__
    hipLaunchKernelGGL(run_tasks<Kernel>, blocks, threads, 0, streams_[stream], kernel);
#else
    run_tasks<<<blocks, threads, 0, streams_[stream]>>>(kernel);
#endif
    require_success(RUNTIME(GetLastError)(), "kernel launch");
  }

  void finish() { require_success(RUNTIME(DeviceSynchronize)(), "waiting for the GPU"); }

 private:
  RUNTIME(Stream_t) streams_[kStreams];
};
