// Measures the limits of one core of this machine.

#pragma once

namespace onnxc::cli {

/// The GFLOP/s of a loop of fused multiply-adds.
double measurePeak();
/// The GB/s that a copy reads and writes, if it is too large for the caches.
double measureCopyRate();

} // namespace onnxc::cli
