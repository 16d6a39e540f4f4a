// The first stage of a compile: from the names in the options to the provider,
// the machines and the rules that they stand for.

#pragma once

#include "lib/Artifact/Platform.h"
#include "lib/Compiler/Pipeline.h"
#include "onnxc/options.h"

namespace onnxc {

/// What the passes need from the options. Throws if a name is unknown.
Environment environmentFor(const PassOptions &options,
                           const TargetOptions &target = {},
                           const Plugin &plugins = {}, Jobs jobs = {});

/// The CPUs to compile for, the newest first.
std::vector<cpu::Machine> machinesFor(const Platform &platform, StringRef cpus,
                                      const Provider &provider);

/// Those CPUs and the provider's GPU, with the strategies that are not
/// disabled.
Targets targetsFor(ArrayRef<cpu::Machine> machines, StringRef gpu,
                   const Environment &environment, const Plugin &plugins);

/// The records of the tuning files that are for this CPU. It warns of others.
Timings readTimings(ArrayRef<std::string> files, const std::string &cpu,
                    const Observer &observer);

} // namespace onnxc
