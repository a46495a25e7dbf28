// The energy that a GPU draws between two moments: from its counter, else from samples of its power, else unknown.
#pragma once

#include <dlfcn.h>

#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <string>
#include <thread>

// AMD SMI is loaded at run time, so that neither the build nor the benchmark depends on it.
class EnergyCounter {
 public:
  EnergyCounter(const std::string& library_path, const std::string& address) {
    constexpr uint64_t amd_gpus = 2;
    unsigned domain, bus, device, function;
    if (library_path.empty() || std::sscanf(address.c_str(), "%x:%x:%x.%x", &domain, &bus, &device, &function) != 4)
      return;
    void* library = dlopen(library_path.c_str(), RTLD_NOW);
    if (!library) return;
    const auto start = reinterpret_cast<int (*)(uint64_t)>(dlsym(library, "amdsmi_init"));
    const auto find =
        reinterpret_cast<int (*)(uint64_t, void**)>(dlsym(library, "amdsmi_get_processor_handle_from_bdf"));
    const uint64_t packed = uint64_t{domain} << 16 | bus << 8 | device << 3 | function;
    if (!start || !find || start(amd_gpus) != 0 || find(packed, &gpu_) != 0) return;
    read_ = reinterpret_cast<decltype(read_)>(dlsym(library, "amdsmi_get_energy_count"));
  }

  double joules() const {
    uint64_t count = 0, timestamp = 0;
    float microjoules_per_count = 0;
    if (!read_ || read_(gpu_, &count, &microjoules_per_count, &timestamp) != 0) return NAN;
    return double(count) * microjoules_per_count * 1e-6;
  }

 private:
  void* gpu_ = nullptr;
  int (*read_)(void*, uint64_t*, float*, uint64_t*) = nullptr;
};

class EnergyMeter {
 public:
  struct Reading {
    double joules;
    const char* source;
  };

  // `power_file` is a hwmon file in microwatts.
  EnergyMeter(const EnergyCounter& counter, const std::string& power_file)
      : counter_(counter), at_start_(counter.joules()) {
    if (std::isnan(at_start_) && !power_file.empty())
      sampler_ = std::thread([this, power_file] { sample(power_file); });
  }

  ~EnergyMeter() { stop_sampling(); }

  Reading finish() {
    const double counted = counter_.joules() - at_start_;
    stop_sampling();
    if (counted > 0) return {counted, "energy_counter"};
    if (sampled_joules_ > 0) return {sampled_joules_, "power_samples"};
    return {NAN, "none"};
  }

 private:
  void sample(const std::string& power_file) {
    auto before = std::chrono::steady_clock::now();
    do {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      double microwatts;
      if (!(std::ifstream(power_file) >> microwatts)) microwatts = NAN;
      const auto now = std::chrono::steady_clock::now();
      sampled_joules_ += microwatts * 1e-6 * std::chrono::duration<double>(now - before).count();
      before = now;
    } while (!stopped_);
  }

  void stop_sampling() {
    stopped_ = true;
    if (sampler_.joinable()) sampler_.join();
  }

  const EnergyCounter& counter_;
  const double at_start_;
  double sampled_joules_ = 0;
  std::atomic<bool> stopped_{false};
  std::thread sampler_;
};
