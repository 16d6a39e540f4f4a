#include "targets/CPU/Target.h"

namespace onnxc::cpu {

CpuTarget::CpuTarget(Machine machine, Filter isWanted,
                     ArrayRef<StrategyFactory> extra)
    : machine(std::move(machine)) {
  for (auto &strategy : builtInStrategies(this->machine))
    add(std::move(strategy), isWanted);
  for (StrategyFactory create : extra)
    add(create(this->machine), isWanted);
}

} // namespace onnxc::cpu
