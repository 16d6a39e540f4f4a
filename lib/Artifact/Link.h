// Makes a shared library with lld, in this process and with no sysroot.

#pragma once

#include "targets/CPU/Machine.h"
#include <set>

namespace onnxc {

/// Throws if an object needs anything but the few functions of the C library
/// that the runtime declares, and those of its custom ops.
void checkSelfContained(StringRef object, const cpu::Machine &machine,
                        const std::set<std::string> &custom);

/// Links the object or archive at `input` into a library at `output`, with
/// ONNXC_ENTRY_SYMBOL as another name for `entry`. With custom ops it takes in
/// `others` too, and leaves what is still undefined to the loader.
void linkShared(StringRef triple, StringRef input, StringRef entry,
                StringRef output, StringRef soname, bool hasCustomOps,
                ArrayRef<std::string> others = {});

} // namespace onnxc
