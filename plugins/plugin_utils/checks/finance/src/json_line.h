// The program's output: one JSON object a line, whose first key tells it from whatever the GPU runtime prints.
#pragma once

#include <cmath>
#include <cstdio>
#include <string>

class JsonLine {
 public:
  explicit JsonLine(const char* kind) { text("finance", kind); }

  JsonLine& text(const char* key, const std::string& value) {
    std::string quoted = "\"";
    for (const char c : value) quoted += c < ' ' || c > '~' || c == '"' || c == '\\' ? '?' : c;
    return add(key, quoted + '"');
  }

  // JSON has no NaN or infinity: they become null.
  JsonLine& number(const char* key, double value) {
    char digits[32];
    std::snprintf(digits, sizeof digits, "%.17g", value);
    return add(key, std::isfinite(value) ? digits : "null");
  }

  JsonLine& flag(const char* key, bool value) { return add(key, value ? "true" : "false"); }

  void print() const {
    std::printf("{%s}\n", members_.c_str());
    std::fflush(stdout);
  }

 private:
  JsonLine& add(const char* key, const std::string& value) {
    members_ += (members_.empty() ? "\"" : ", \"") + std::string(key) + "\": " + value;
    return *this;
  }

  std::string members_;
};
