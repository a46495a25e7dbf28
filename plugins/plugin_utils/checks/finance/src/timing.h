// One launch: a cold call, then warm calls until their mean is known well enough. Every call's output is compared.
#pragma once

#include <ctime>
#include <mutex>

#include "digest.h"
#include "energy.h"
#include "json_line.h"
#include "workloads.h"

struct StoppingRule {
  double min_calls, min_seconds, max_calls, max_seconds, target_ci_pct;
};

// The 97.5 % point of Student's t: a table, then the Cornish-Fisher series, which is within 2e-5 from there on.
inline double student_t(size_t degrees) {
  constexpr double table[] = {HUGE_VAL, 12.70620, 4.30265, 3.18245, 2.77645, 2.57058, 2.44691, 2.36462, 2.30600};
  if (degrees < std::size(table)) return table[degrees];
  return fp64::polynomial(1.0 / degrees, 1.959964, 2.372271, 2.822499, 2.555850, 1.589534);
}

struct CallTimes {
  size_t count = 0;
  double mean = 0, scatter = 0, fastest = HUGE_VAL, slowest = 0;

  void add(double seconds) {
    const double surprise = seconds - mean;
    mean += surprise / ++count;
    scatter += surprise * (seconds - mean);
    fastest = std::min(fastest, seconds);
    slowest = std::max(slowest, seconds);
  }

  double ci_pct() const {
    return count < 2 ? HUGE_VAL : 100 * student_t(count - 1) * std::sqrt(scatter / (count - 1) / count) / mean;
  }

  bool satisfy(const StoppingRule& rule) const {
    return count >= rule.min_calls && count * mean >= rule.min_seconds && ci_pct() <= rule.target_ci_pct;
  }
};

inline double seconds_on(clockid_t clock) {
  timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

struct CallCost {
  double wall_s, host_cpu_s;
};

inline CallCost timed_call(Workload& workload) {
  workload.erase_outputs();
  const double cpu_before = seconds_on(CLOCK_PROCESS_CPUTIME_ID), before = seconds_on(CLOCK_MONOTONIC);
  workload.call();
  return {seconds_on(CLOCK_MONOTONIC) - before, seconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu_before};
}

// The first index at which the bits differ, or the number of values if none does.
inline size_t first_difference(const std::vector<double>& expected, const double* observed) {
  size_t first = expected.size();
  std::mutex guard;
  in_blocks(expected.size(), kBlockValues, [&](size_t begin, size_t end) {
    if (std::memcmp(&expected[begin], observed + begin, (end - begin) * sizeof(double)) == 0) return;
    while (fp64::same_bits<uint64_t>(expected[begin]) == fp64::same_bits<uint64_t>(observed[begin])) ++begin;
    const std::lock_guard<std::mutex> lock(guard);
    first = std::min(first, begin);
  });
  return first;
}

inline void time_launch(Workload& workload, const StoppingRule& rule, const EnergyCounter& counter,
                        const std::string& power_file) {
  const double cold_s = timed_call(workload).wall_s;
  const std::vector<double> cold_outputs(workload.outputs(), workload.outputs() + workload.output_count);
  const std::string first_digest = digest_of(cold_outputs.data(), cold_outputs.size());

  CallTimes times;
  double host_cpu_s = 0;
  EnergyMeter meter(counter, power_file);
  const double deadline = seconds_on(CLOCK_MONOTONIC) + rule.max_seconds;
  do {
    const CallCost cost = timed_call(workload);
    times.add(cost.wall_s);
    host_cpu_s += cost.host_cpu_s;
    if (const size_t index = first_difference(cold_outputs, workload.outputs()); index < cold_outputs.size()) {
      JsonLine line("changed");
      line.number("size", workload.size).number("call", times.count).number("index", index);
      line.number("observed", workload.outputs()[index]).number("expected", cold_outputs[index]).print();
      break;
    }
  } while (!times.satisfy(rule) && times.count < rule.max_calls && seconds_on(CLOCK_MONOTONIC) < deadline);
  const EnergyMeter::Reading energy = meter.finish();

  JsonLine line("launch");
  line.number("size", workload.size).number("cold_s", cold_s).number("warm_calls", times.count);
  line.number("mean_s", times.mean).number("min_s", times.fastest).number("max_s", times.slowest);
  line.number("ci_pct", times.ci_pct()).flag("converged", times.satisfy(rule));
  line.number("host_cpu_s", host_cpu_s / times.count)
      .number("energy_j", energy.joules)
      .text("energy_source", energy.source);
  line.text("first_digest", first_digest).text("last_digest", digest_of(workload.outputs(), workload.output_count));
  line.print();
}
