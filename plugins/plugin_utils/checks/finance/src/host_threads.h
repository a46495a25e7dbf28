// Untimed host work over gigabytes of inputs and outputs. Plain threads, since hipcc may lack an OpenMP runtime.
#pragma once

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <functional>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

constexpr size_t kBlockValues = 1 << 17;  // 1 MiB

// Calls `work(begin, end)` for consecutive blocks that cover `count` items, in any order.
inline void in_blocks(size_t count, size_t block, const std::function<void(size_t, size_t)>& work) {
  std::atomic<size_t> next{0};
  const auto worker = [&] {
    for (size_t begin; (begin = next.fetch_add(block)) < count;) work(begin, std::min(begin + block, count));
  };
  cpu_set_t allowed;
  const size_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  std::vector<std::thread> helpers;
  while (helpers.size() + 1 < std::min({cores, count / block, size_t{32}})) helpers.emplace_back(worker);
  worker();
  for (std::thread& helper : helpers) helper.join();
}

// Takes a list in the kernel's form, such as "0-47,96-143". Memory then comes from the same NUMA node.
inline bool bind_to_cpus(const std::string& list) {
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  std::istringstream ranges(list);
  for (std::string range; std::getline(ranges, range, ',');) {
    unsigned first = 0, last = 0;
    const int numbers = std::sscanf(range.c_str(), "%u-%u", &first, &last);
    if (numbers < 1) return false;
    for (unsigned cpu = first; cpu <= (numbers == 2 ? last : first) && cpu < CPU_SETSIZE; ++cpu) CPU_SET(cpu, &cpus);
  }
  return sched_setaffinity(0, sizeof cpus, &cpus) == 0;
}
