// The exception that the compiler throws.

#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace onnxc {

/// Why a compile has failed. These are the exit statuses of the command line.
enum class Status : uint8_t {
  Done = 0,
  /// A file is malformed, or cannot be read or written.
  Invalid = 1,
  /// The options contradict each other or the model.
  Usage = 2,
  /// The model is valid, and needs something that onnxc does not implement.
  Unsupported = 3,
  /// No plan fits the memory budget.
  OverBudget = 4,
};

/// Each line of `what()` is one problem. An indented line is a note on the
/// problem above it.
class Error : public std::runtime_error {
public:
  Error(Status status, const std::string &message)
      : std::runtime_error(message), status(status) {}

  Status status;
};

} // namespace onnxc
