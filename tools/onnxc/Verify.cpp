#include "lib/Driver/Output.h"
#include "tools/onnxc/Commands.h"
#include "llvm/ADT/StringExtras.h"

#include <cmath>

namespace onnxc::cli {

/// Returns the relative L2 error, and throws if the tensors do not match.
/// Integers, infinities and NaN must be exact.
static double compare(const HostValue &actual, const HostValue &expected,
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

static Artifact compileInto(const TemporaryFolder &folder, StringRef name,
                            CompileFlags flags) {
  flags.options.output = folder.path(name);
  compileObserved(flags);
  return Artifact(flags.options.output);
}

void verifyCommand(const VerifyFlags &flags) {
  requireRunnable(flags.compile.options);
  TemporaryFolder folder;
  Artifact artifact = compileInto(folder, "model.so", flags.compile);
  // Free dimensions all differ, so that mixing two of them up shows.
  std::vector<HostValue> inputs =
      flags.data.empty() ? randomInputs(artifact,
                                        [](const onnxc_dim &dim) {
                                          return std::clamp(3 + 2 * dim.index,
                                                            dim.min, dim.max);
                                        })
                         : readNumbered(flags.data, "input", artifact.inputs());
  Session session(artifact.model(), onnxc_default_options(), inputs);
  session.run();

  std::optional<Artifact> plain;
  std::optional<Session> reference;
  if (flags.data.empty()) {
    CompileFlags unoptimized{flags.compile.options, {}, ""};
    unoptimized.options.optimize = false;
    // The reference is the CPU's, with no budget.
    CompileOptions &plainly = unoptimized.options;
    plainly.memory.own = plainly.memory.cpu = plainly.memory.cuda = {};
    plainly.provider = "cpu";
    plainly.gpu = plainly.precision = "";
    plainly.reports.clear();
    plain = compileInto(folder, "plain.so", unoptimized);
    reference.emplace(plain->model(), onnxc_default_options(), inputs).run();
  }
  std::vector<HostValue> expected =
      reference ? reference->outputs()
                : readNumbered(flags.data, "output", artifact.outputs());

  SmallVector<std::string> failures;
  double worst = 0;
  for (auto [port, actual, wanted] :
       llvm::zip(artifact.outputs(), session.outputs(), expected)) {
    try {
      worst = std::max(worst, compare(actual, wanted, flags.tolerance));
    } catch (const Error &error) {
      failures.push_back(formatv("output '{0}' does not match: {1}", port->name,
                                 error.what()));
    }
  }
  if (!failures.empty())
    throw Error(Status::Invalid, llvm::join(failures, "\n"));
  llvm::outs() << formatv(
      "{0} matches {1}; the largest relative error is {2:e1}\n",
      flags.compile.options.model, reference ? "-O0" : flags.data, worst);
}

} // namespace onnxc::cli
