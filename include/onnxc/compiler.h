// The compiler as a C++20 library; docs/library.md shows how to link it.
//
//   onnxc::CompileOptions options;
//   options.model = "model.onnx";
//   options.output.file = "model.so";
//   onnxc::compile(options);

#pragma once

#include "onnxc/error.h"
#include "onnxc/options.h"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace onnxc {

/// How a compile speaks to its caller, on the caller's thread. The compiler
/// prints nothing itself. Any of these may be left empty.
struct Listener {
  std::function<void(std::string_view stage)> onStage;
  std::function<void(std::string_view message)> onWarning;
  std::function<void(std::string_view text)> onDump;
};

/// An input that the context keeps, and the output that is its next value.
struct KeptState {
  std::string input, output;
  enum class Kind : uint8_t { Cache, WrittenOnce, Replaced };
  Kind kind = Kind::Cache;
  /// How many old tokens a cache keeps for a sliding window; zero for all.
  int64_t window = 0;
};

/// What was compiled. The figures for memory are of the provider's own device.
struct CompileResult {
  /// The name of the GPU, or those of the CPUs.
  std::string processor;
  size_t launches = 0;
  uint64_t weightBytes = 0;
  /// None if the arena grows with an input that has no bound.
  std::optional<uint64_t> arenaBytes = {};
  /// All that a context makes resident, and the budget that this has met.
  int64_t totalBytes = 0;
  std::optional<int64_t> budget = {};
  /// How many products an accuracy level of 4 would make faster. It is zero if
  /// the options name a level.
  int64_t fasterAtLevel4 = 0;
  /// Likewise for a precision of bf16.
  int64_t fasterInBf16 = 0;
  /// A node of each product and lookup that has a precision other than f32.
  std::vector<std::string> roundedNodes;
  std::vector<KeptState> states = {};
  /// The inputs that a run with that state may leave out.
  std::vector<std::string> optionalInputs = {};
};

/// Does what `onnxc compile` does. There is no result if the options ask only
/// for a check, or to stop after a pass. If it fails it throws an Error, and
/// has then changed no file but the dumps.
std::optional<CompileResult> compile(const CompileOptions &options,
                                     const Listener &listener = {});

} // namespace onnxc
