// The files that the compiler carries within itself.

#pragma once

#include <string_view>

namespace onnxc {

/// lib/Runtime, as bitcode.
std::string_view runtimeBitcode(std::string_view triple);
/// include/onnxc/runtime.h
std::string_view runtimeHeader();

} // namespace onnxc
