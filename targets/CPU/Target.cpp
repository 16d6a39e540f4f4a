#include "targets/CPU/Target.h"

#include "targets/CPU/Strategies/Strategies.h"

namespace onnxc::cpu {

CpuTarget::CpuTarget(Machine machine, bool tuned)
    : machine(std::move(machine)) {
  if (!tuned)
    return;
  for (auto create : {createMatMulTiles, createConvTiles, createConvDepthwise,
                      createSoftmaxRows, createNormalizeRows})
    all.push_back(owned.emplace_back(create(this->machine)).get());
}

} // namespace onnxc::cpu
