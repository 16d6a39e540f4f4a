// Whether a result is the one expected.

#include "tools/onnxc/Commands.h"

#include <cmath>
#include <spdlog/spdlog.h>

namespace onnxc::cli {

double compare(const HostValue &actual, const HostValue &expected,
               double tolerance) {
  if (actual.kind != expected.kind ||
      actual.items.size() != expected.items.size() ||
      actual.type != expected.type || actual.shape != expected.shape)
    invalid("it is {0}, expected {1}", describe(actual), describe(expected));
  if (actual.kind != ONNXC_TENSOR) {
    double worst = 0;
    for (auto [item, wanted] : llvm::zip(actual.items, expected.items))
      worst = std::max(worst, compare(item, wanted, tolerance));
    return worst;
  }
  for (auto [index, text, wanted] :
       llvm::enumerate(actual.texts, expected.texts))
    if (text != wanted)
      invalid("element {0} is '{1}', expected '{2}'", index, text, wanted);
  if (!floatFormat(*actual.type)) {
    const char *differs =
        std::ranges::mismatch(actual.bytes.data, expected.bytes.data).in1;
    if (differs != actual.bytes.data.end())
      invalid("element {0} differs",
              (differs - actual.bytes.data.begin()) / actual.type->bytes());
    return 0;
  }

  long double errors = 0, squares = 0;
  double worstGap = 0;
  int64_t worst = 0;
  for (int64_t index : llvm::seq(countElements(actual.shape))) {
    double a = realAt(actual, index), e = realAt(expected, index);
    if (!std::isfinite(a) || !std::isfinite(e)) {
      if (a != e && !(std::isnan(a) && std::isnan(e)))
        invalid("element {0} is {1:e}, expected {2:e}", index, a, e);
      continue;
    }
    errors += static_cast<long double>(a - e) * (a - e);
    squares += static_cast<long double>(e) * e;
    if (std::abs(a - e) > worstGap)
      std::tie(worstGap, worst) = std::pair(std::abs(a - e), index);
  }
  // Beside an expected result of all zeros, the error is absolute.
  auto error =
      static_cast<double>(std::sqrt(squares > 0 ? errors / squares : errors));
  if (error > tolerance)
    invalid("its relative error is {0:e1}, above {1:e1}; element {2} is {3:e}, "
            "expected {4:e}",
            error, tolerance, worst, realAt(actual, worst),
            realAt(expected, worst));
  return error;
}

namespace {
/// Of the numbers in a value.
struct Census {
  int64_t all = 0, zeros = 0, notFinite = 0;

  void add(const HostValue &value) {
    for (const HostValue &item :
         ArrayRef(value.items).drop_front(value.kind == ONNXC_MAP))
      add(item);
    if (value.kind != ONNXC_TENSOR || value.type->code == ONNXC_STRING)
      return;
    size_t width = value.type->bytes();
    bool isFloat = floatFormat(*value.type) != nullptr;
    for (int64_t index : llvm::seq(countElements(value.shape))) {
      double number =
          isFloat ? realAt(value, index)
                  : llvm::any_of(value.bytes.data.slice(index * width, width),
                                 std::identity());
      ++all;
      zeros += number == 0;
      notFinite += !std::isfinite(number);
    }
  }
};
} // namespace

void warnOfSuspectOutputs(const Artifact &artifact,
                          ArrayRef<HostValue> outputs) {
  SmallVector<StringRef> zero, notFinite;
  for (auto [port, output] : llvm::zip(artifact.outputs(), outputs)) {
    Census census;
    census.add(output);
    if (census.all > 0 && census.zeros == census.all)
      zero.push_back(port->name);
    if (census.notFinite > 0)
      notFinite.push_back(port->name);
  }
  auto warn = [](ArrayRef<StringRef> names, StringRef fault) {
    if (names.empty())
      return;
    std::string subject = names.size() == 1
                              ? formatv("output '{0}' is", names[0]).str()
                              : formatv("output '{0}' and {1} more are",
                                        names[0], names.size() - 1)
                                    .str();
    spdlog::warn("{} {}, so a match proves little", subject,
                 std::string_view(fault));
  };
  warn(zero, "all zero");
  warn(notFinite, "not finite (NaN or infinity)");
}

} // namespace onnxc::cli
