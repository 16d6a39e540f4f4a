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

  const onnxc_model &model;
  std::vector<Totals> totals;
  std::vector<onnxc_event> lastRun;
  /// The GFLOP/s of one core.
  double peak;
};

} // namespace onnxc::cli
