// Four FP64 pricing workloads for HIP, CUDA or a CPU. The program measures; its caller judges.
#include <cstdlib>
#include <map>
#include <stdexcept>

#include "timing.h"
#include "validation.h"

namespace {

constexpr const char* kUsage =
    "usage: finance_bench validate|time --workload NAME --sizes N[,N...] [--OPTION VALUE]...";
constexpr double kMaxSize = 1 << 30;

double parse_number(const std::string& name, const std::string& text, double lowest, double highest) {
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  if (text.empty() || *end || !(value >= lowest && value <= highest)) {
    throw std::runtime_error(name + ": '" + text + "' is not a number in range");
  }
  return value;
}

class Arguments {
 public:
  Arguments(int count, char** words) {
    if (count % 2 || count < 2) throw std::runtime_error(kUsage);
    mode = words[1];
    if (mode != "validate" && mode != "time") throw std::runtime_error(kUsage);
    for (int at = 2; at < count; at += 2) {
      if (!values_.count(words[at])) throw std::runtime_error(std::string("unknown option ") + words[at]);
      values_[words[at]] = words[at + 1];
    }
  }

  std::string mode;

  const std::string& text(const char* name) const { return values_.at(name); }

  double number(const char* name, double lowest = 0, double highest = 1e9) const {
    return parse_number(name, text(name), lowest, highest);
  }

  std::vector<size_t> sizes() const {
    std::vector<size_t> sizes;
    std::istringstream list(text("--sizes"));
    for (std::string size; std::getline(list, size, ',');) sizes.push_back(parse_number("--sizes", size, 1, kMaxSize));
    if (sizes.empty()) throw std::runtime_error(kUsage);
    return sizes;
  }

 private:
  std::map<std::string, std::string> values_ = {
      {"--workload", ""},        {"--sizes", ""},         {"--gpu", "cpu"},         {"--run-key", "1"},
      {"--cpu-width", "64"},     {"--cpus", ""},          {"--min-calls", "10"},    {"--min-seconds", "2"},
      {"--max-calls", "100000"}, {"--max-seconds", "60"}, {"--target-ci-pct", "1"}, {"--smi-library", ""},
      {"--power-file", ""}};
};

void run(const Arguments& arguments) {
  const std::string& name = arguments.text("--workload");
  if (name != "lmm" && name != "barrier" && name != "binomial" && name != "black_scholes") {
    throw std::runtime_error("--workload must be lmm, barrier, binomial or black_scholes");
  }
  const int cpu_width = arguments.number("--cpu-width");
  if (cpu_width != 32 && cpu_width != 64) throw std::runtime_error("--cpu-width must be 32 or 64");
  const std::vector<size_t> sizes = arguments.sizes();
  const uint32_t run_key = arguments.number("--run-key", 0, UINT32_MAX);
  const StoppingRule rule{arguments.number("--min-calls"), arguments.number("--min-seconds"),
                          arguments.number("--max-calls"), arguments.number("--max-seconds"),
                          arguments.number("--target-ci-pct")};

  // First, so that the runtime's own threads inherit the binding.
  const bool bound = bind_to_cpus(arguments.text("--cpus"));
  Device device(arguments.text("--gpu"), cpu_width);
  JsonLine line("device");
  line.text("backend", kBackend).text("workload", name).text("address", device.address).text("name", device.name);
  line.number("width", device.width).flag("numa_bound", bound).print();

  if (arguments.mode == "validate") {
    known::compare_all(name, device);
    for (const size_t size : sizes) validation::compare_all(name, *make_workload(name, device, size, run_key), run_key);
  } else {
    const EnergyCounter counter(arguments.text("--smi-library"), device.address);
    for (const size_t size : sizes)
      time_launch(*make_workload(name, device, size, run_key), rule, counter, arguments.text("--power-file"));
  }
  JsonLine("end").print();
}

}  // namespace

int main(int count, char** words) {
  try {
    run(Arguments(count, words));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
