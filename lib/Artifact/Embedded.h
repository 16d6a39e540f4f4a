// The files that the compiler carries within itself.

#pragma once

#include <string_view>

namespace onnxc {

/// lib/Runtime, as it was built for one triple.
struct RuntimeFiles {
  std::string_view name;
  /// All of it, optimized.
  std::string_view bitcode;
  /// The same as machine code. It is empty where that depends on `--cpu`, or on
  /// the version of the system.
  std::string_view object;
  /// The bitcode of Layouts.c.
  std::string_view layouts;
};

/// The name is a row of lib/Runtime/CMakeLists.txt.
const RuntimeFiles &runtimeFiles(std::string_view name);

/// include/onnxc/runtime.h
std::string_view runtimeHeader();
/// The files of lib/JavaScript.
std::string_view javaScriptLoader();
std::string_view javaScriptDeclarations();

} // namespace onnxc
