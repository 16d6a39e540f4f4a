// Where the time of a run goes, for `bench --profile`.

#pragma once

#include "lib/Session/Session.h"
#include "llvm/Support/JSON.h"

namespace onnxc::cli {

class Profile {
public:
  /// From runs of its own, because the clock costs time.
  Profile(Session &session, int64_t runs);

  void print(raw_ostream &os) const;
  llvm::json::Array kernels() const;
  /// With the last run in the Trace Event format.
  llvm::json::Object file() const;

private:
  /// Of one launch, the means over the runs.
  struct Totals {
    double ms = 0, flops = 0, bytes = 0;
    int32_t threads = 1;

    double gigaflops() const { return ms > 0 ? flops / ms / 1e6 : 0; }
    double gigabytes() const { return ms > 0 ? bytes / ms / 1e6 : 0; }
  };
  double shareOfPeak(const Totals &launch) const {
    return launch.gigaflops() / (peak * launch.threads);
  }
  /// The time that its arithmetic or its bytes would take alone, whichever is
  /// longer.
  double limitMs(const Totals &launch) const {
    return std::max(launch.flops / peak, launch.bytes / copyRate) /
           launch.threads / 1e6;
  }
  double shareOfLimit(const Totals &launch) const {
    return launch.ms > 0 ? limitMs(launch) / launch.ms : 0;
  }
  void printSlowKernels(raw_ostream &os, double wholeMs) const;

  const onnxc_model &model;
  std::vector<Totals> totals;
  std::vector<onnxc_event> lastRun;
  /// The GFLOP/s of one core, and the GB/s that it reads and writes in a copy.
  double peak, copyRate;
};

} // namespace onnxc::cli
