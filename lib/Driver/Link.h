// Makes a shared library with lld, in this process and with no sysroot.

#pragma once

#include "targets/CPU/Machine.h"

namespace onnxc {

/// Throws if an object needs anything but the few functions of the C library
/// that the runtime declares.
void checkSelfContained(StringRef object);

/// Links the object or archive at `input` into a library at `output`, with
/// ONNXC_ENTRY_SYMBOL as another name for `entry`.
void linkShared(StringRef input, StringRef entry, StringRef output,
                StringRef soname);

} // namespace onnxc
