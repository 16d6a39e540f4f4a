// What a plug-in of the compiler defines; see docs/strategies.md.
//
//   ONNXC_PLUGIN(plugin) { plugin.cpuStrategies.push_back(createMine); }
//
// It shares the compiler's C++ types, and so works with one version of it.

#pragma once

#include "passes/Optimize/Rule.h"
#include "targets/CPU/Target.h"
#include "targets/CUDA/Target.h"

namespace onnxc {

struct Plugin {
  /// Each is the text of an EP file.
  std::vector<std::string> providers;
  /// They run first in `fuse`, and can be disabled by name.
  std::vector<const optimize::Rule *> rules;
  /// One with the name of an earlier strategy takes its place.
  std::vector<cpu::StrategyFactory> cpuStrategies;
  std::vector<cuda::StrategyFactory> cudaStrategies;
};

} // namespace onnxc

#define ONNXC_PLUGIN(plugin)                                                   \
  extern "C" const char onnxc_plugin_version[] = ONNXC_VERSION;                \
  extern "C" void onnxc_plugin_register(onnxc::Plugin &(plugin))
