// What one timed call does: inputs from the host, kernels, outputs back to the host. Buffers are made beforehand.
#pragma once

#include <memory>
#include <type_traits>

#include "barrier_kernel.h"
#include "binomial_kernel.h"
#include "black_scholes_kernel.h"
#include "host_threads.h"
#include "lmm_kernel.h"

#ifdef FINANCE_GPU
#include "device_gpu.h"
#else
#include "device_cpu.h"
#endif

using Memory = std::unique_ptr<double[], void (*)(double*)>;

inline Memory device_memory(size_t count) { return {Device::allocate(count), Device::release}; }
inline Memory pinned_memory(size_t count) { return {Device::allocate_pinned(count), Device::release_pinned}; }

class Workload {
 public:
  const size_t size, output_count;

  virtual ~Workload() = default;
  virtual void call() = 0;
  const double* outputs() const { return host_outputs_.get(); }

  // A value that the next call fails to write must not be inherited from the last one.
  virtual void erase_outputs() {
    device_.fill_with_nan(device_outputs_.get(), output_count);
    in_blocks(output_count, kBlockValues, [&](size_t begin, size_t end) {
      std::memset(&host_outputs_[begin], 0xff, (end - begin) * sizeof(double));
    });
  }

 protected:
  Workload(Device& device, size_t size, size_t output_count)
      : size(size),
        output_count(output_count),
        device_(device),
        host_outputs_(pinned_memory(output_count)),
        device_outputs_(device_memory(output_count)) {}

  Device& device_;
  Memory host_outputs_, device_outputs_;
};

using OptionSource = std::function<Option(size_t)>;

template <class Kernel>
class OptionWorkload : public Workload {
 public:
  Kernel kernel{};

  OptionWorkload(Device& device, size_t size, uint32_t run_key, const OptionSource& source)
      : Workload(device, size, Kernel::kOutputColumns * size),
        host_inputs_(pinned_memory(Kernel::kInputColumns * size)),
        device_inputs_(device_memory(Kernel::kInputColumns * size)) {
    kernel.slice = {device_inputs_.get(), device_outputs_.get(), size, 0, 0, run_key};
    in_blocks(size, kBlockValues, [&](size_t begin, size_t end) {
      for (size_t index = begin; index < end; ++index) {
        const Option option = source(index);
        const double last = std::is_same_v<Kernel, BarrierKernel> ? option.barrier : option.yield;
        const double fields[] = {option.spot, option.strike, option.years, option.volatility, option.rate, last};
        for (int column = 0; column < Kernel::kInputColumns; ++column)
          host_inputs_[column * size + index] = fields[column];
      }
    });
  }

  // The inputs go too: otherwise a lost upload would pass unnoticed.
  void erase_outputs() override {
    device_.fill_with_nan(device_inputs_.get(), Kernel::kInputColumns * size);
    Workload::erase_outputs();
  }

  // Slices take turns on the streams, so one's transfers overlap another's kernel.
  void call() override {
    constexpr size_t alignment = 64;
    const size_t length = ((size - 1) / (Kernel::kSlices * alignment) + 1) * alignment;
    for (size_t begin = 0; begin < size; begin += length) {
      const size_t count = std::min(length, size - begin);
      const int stream = begin / length % Device::kStreams;
      for (size_t at = begin; at < Kernel::kInputColumns * size; at += size) {
        device_.upload(&device_inputs_[at], &host_inputs_[at], count, stream);
      }
      kernel.slice.begin = begin;
      kernel.slice.end = begin + count;
      device_.launch(kernel, Kernel::tasks(count, device_.width), stream);
      for (size_t at = begin; at < output_count; at += size) {
        device_.download(&host_outputs_[at], &device_outputs_[at], count, stream);
      }
    }
    device_.finish();
  }

 private:
  Memory host_inputs_, device_inputs_;
};

// The outputs are the row of totals, then a row of sums for each chunk.
class LmmWorkload : public Workload {
 public:
  LmmWorkload(Device& device, size_t paths, uint32_t run_key, double fixed_shock = 0)
      : Workload(device, paths, (1 + paths / lmm::kChunkPaths) * lmm::kFields),
        row_count_(paths / device.width),
        rows_(device_memory(row_count_ * lmm::kFields)),
        paths_{rows_.get(), run_key, fixed_shock} {}

  void erase_outputs() override {
    device_.fill_with_nan(rows_.get(), row_count_ * lmm::kFields);
    Workload::erase_outputs();
  }

  void call() override {
    const size_t chunk_count = size / lmm::kChunkPaths;
    double *totals = device_outputs_.get(), *chunks = totals + lmm::kFields;
    device_.launch(paths_, row_count_, 0);
    device_.launch(lmm::ChunkKernel{rows_.get(), chunks}, chunk_count, 0);
    device_.launch(lmm::TotalKernel{chunks, chunk_count, totals}, lmm::kFields, 0);
    device_.download(host_outputs_.get(), totals, output_count, 0);
    device_.finish();
  }

 private:
  size_t row_count_;
  Memory rows_;
  lmm::PathKernel paths_;
};

inline std::unique_ptr<Workload> make_workload(const std::string& name, Device& device, size_t size, uint32_t key) {
  const OptionSource options = [=](size_t index) { return generated_option(key, index); };
  if (name == "barrier") return std::make_unique<OptionWorkload<BarrierKernel>>(device, size, key, options);
  if (name == "binomial") return std::make_unique<OptionWorkload<BinomialKernel>>(device, size, key, options);
  if (name == "black_scholes") return std::make_unique<OptionWorkload<BlackScholesKernel>>(device, size, key, options);
  if (size % lmm::kChunkPaths) throw std::runtime_error("lmm needs a multiple of 1024 paths");
  return std::make_unique<LmmWorkload>(device, size, key);
}
