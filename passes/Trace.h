// The record of what the passes did, for `--dump trace`.

#pragma once

#include "lib/Support/LLVM.h"
#include "mlir/IR/Location.h"

#include <map>

namespace onnxc {

class Trace {
public:
  /// How many ops of each kind compute or rearrange something.
  using Census = std::map<std::string, int64_t>;
  static Census census(Operation *root);

  struct RuleRun {
    std::string name;
    /// Why it was not tried; empty if it was.
    std::string skipped = "";
    int64_t matches = 0;
    Census before = {}, after = {};
    /// For each reason, the nodes where the rule nearly matched.
    std::map<std::string, std::vector<std::string>> refusals = {};

    void refuse(Location where, const Twine &reason);
  };

  void beginStage(StringRef name, Operation *module);
  void add(RuleRun run);
  void endStage(Operation *module);

  void print(raw_ostream &os) const;

  std::string target, type, role;

private:
  struct Stage {
    std::string name;
    int64_t before = 0, after = 0;
    std::vector<RuleRun> rules = {};
  };
  std::vector<Stage> stages;
};

} // namespace onnxc
