// The file of `onnxc tune` and `--tuning`.

#pragma once

#include "passes/Tuning.h"

namespace onnxc {

struct TuningFile {
  /// Adds the records of a file. Of two for the same thing, the later holds.
  void merge(StringRef path);
  std::string encode() const;

  std::map<std::string, Timings> byCpu;
};

} // namespace onnxc
