#include "passes/Lower/Coverage.h"
#include "tools/onnxc/Commands.h"
#include "llvm/Support/JSON.h"

namespace onnxc::cli {

void opsCommand(bool json) {
  llvm::json::Array list;
  for (const lower::Coverage &op : lower::coverage()) {
    StringRef domain = op.domain.empty() ? "ai.onnx" : op.domain;
    list.push_back(llvm::json::Object{{"domain", domain},
                                      {"name", op.name},
                                      {"how", op.how},
                                      {"limits", op.limits}});
    if (!json)
      llvm::outs() << StringRef(formatv("{0,-25} {1,-33} {2,-12} {3}", domain,
                                        op.name, op.how, op.limits)
                                    .str())
                          .rtrim()
                   << '\n';
  }
  if (json)
    llvm::outs() << formatv("{0:2}\n", llvm::json::Value(std::move(list)));
}

} // namespace onnxc::cli
