// Shows the benchmark's building blocks to tests/unit/module_utils/tools/finance/test_primitives.py.
// Reads doubles from standard input, and writes a result for each.
#include <cstdio>
#include <cstring>

#include "digest.h"
#include "fp64_math.h"

int main(int, char** words) {
  std::vector<double> values;
  for (double value; std::fread(&value, sizeof value, 1, stdin);) values.push_back(value);
  const auto asked = [&](const char* name) { return std::strcmp(words[1], name) == 0; };
  if (asked("digest")) return std::fputs(digest_of(values.data(), values.size()).c_str(), stdout) < 0;
  for (double& x : values) {
    x = asked("exp")   ? fp64::exp(x)
        : asked("log") ? fp64::log(x)
        : asked("cos") ? fp64::cos_sin(x).first
        : asked("sin") ? fp64::cos_sin(x).second
                       : fp64::normal_cdf(x, fp64::bell(x));
  }
  return std::fwrite(values.data(), sizeof(double), values.size(), stdout) != values.size();
}
