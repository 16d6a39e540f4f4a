#include "targets/CPU/Target.h"

#include "targets/CPU/Strategies/Strategies.h"

namespace onnxc::cpu {

CpuTarget::CpuTarget(Machine machine, function_ref<bool(StringRef)> isWanted)
    : machine(std::move(machine)) {
  for (auto create :
       {createMatMulTiles, createConvTiles, createConvDepthwise,
        createAttentionRows, createSoftmaxRows, createNormalizeRows})
    if (auto strategy = create(this->machine);
        !isWanted || isWanted(strategy->name))
      all.push_back(owned.emplace_back(std::move(strategy)).get());
}

} // namespace onnxc::cpu
