#include "lib/Compiler/Warnings.h"

namespace onnxc {

GroupedWarnings::GroupedWarnings(MLIRContext &context,
                                 std::function<void(StringRef)> print)
    : print(std::move(print)),
      handler(&context, [this](Diagnostic &diagnostic) {
        if (diagnostic.getSeverity() != DiagnosticSeverity::Warning)
          return failure();
        places[diagnostic.str()].insert(diagnostic.getLocation());
        return success();
      }) {}

GroupedWarnings::~GroupedWarnings() {
  for (const auto &[text, locations] : places) {
    SmallVector<StringRef> names = nodeNames(locations.front());
    if (names.empty())
      print(text);
    else if (locations.size() == 1)
      print(formatv("{0} (at '{1}')", text, names.front()).str());
    else
      print(formatv("{0} ({1} times, first at '{2}')", text, locations.size(),
                    names.front())
                .str());
  }
}

} // namespace onnxc
