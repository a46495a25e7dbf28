// The worst disagreement between computed and expected values. The caller of the program applies the tolerance.
#pragma once

#include "json_line.h"

class Comparison {
 public:
  // `rule` names the tolerance: exact, formula, same_numbers or standard_errors.
  Comparison(std::string name, const char* rule, size_t size = 0) : name_(std::move(name)), rule_(rule), size_(size) {}

  Comparison& relative(size_t index, double observed, double expected) {
    return scaled(index, observed, expected, std::fmax(1, std::fabs(expected)));
  }

  Comparison& scaled(size_t index, double observed, double expected, double unit) {
    const double distance = std::fabs(observed - expected) / unit;
    const double error = std::isfinite(distance) && std::isfinite(unit) && unit > 0 ? distance : HUGE_VAL;
    if (compared_++ == 0 || error > error_) {
      error_ = error;
      index_ = index;
      observed_ = observed;
      expected_ = expected;
    }
    return *this;
  }

  void print() const {
    JsonLine line("check");
    line.text("name", name_).text("rule", rule_).number("size", size_).number("compared", compared_);
    line.number("worst_error", error_).number("index", index_);
    line.number("observed", observed_).number("expected", expected_).print();
  }

 private:
  std::string name_;
  const char* rule_;
  size_t size_, compared_ = 0, index_ = 0;
  double error_ = HUGE_VAL, observed_ = NAN, expected_ = NAN;
};
