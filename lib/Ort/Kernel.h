// Runs an artifact as one node of ONNX Runtime's graph.

#pragma once

#include "lib/OnDemand/CachedCompiler.h"
#include "lib/Ort/Settings.h"
#include "onnxc/runtime.h"

#include <mutex>

namespace onnxc::ort {

/// A loaded artifact.
class Library {
public:
  /// `weights` is empty if they are embedded.
  Library(const std::string &path, std::string weights);
  explicit Library(cache::Compiled compiled);
  /// From the bytes of the file.
  explicit Library(StringRef code);

  const onnxc_model &model() const { return *entry; }
  const std::string weights;

private:
  void load(const std::string &path);

  std::optional<cache::Compiled> compiled;
  std::optional<cache::MemoryFile> memory;
  /// After those two, so that it is closed before them.
  std::unique_ptr<void, int (*)(void *)> handle{nullptr, nullptr};
  const onnxc_model *entry = nullptr;
};

class Kernel : public OrtNodeComputeInfo {
public:
  /// `inputs` and `outputs` are the graph's names for the artifact's ports.
  /// `fused` has the same values in an order of its own.
  Kernel(std::unique_ptr<Library> library, Ort::ConstNode fused,
         ArrayRef<std::string> inputs, ArrayRef<std::string> outputs,
         Settings settings);
  ~Kernel();

private:
  /// A context, with all that one run at a time needs.
  class Runner;

  void compute(Ort::KernelContext call);

  std::unique_ptr<Library> library;
  Settings settings;
  /// For each port, its position in the fused node.
  std::vector<size_t> inputPositions, outputPositions;

  std::mutex mutex;
  std::vector<std::unique_ptr<Runner>> idle;
};

} // namespace onnxc::ort
