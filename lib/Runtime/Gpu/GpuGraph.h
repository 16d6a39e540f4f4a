// Replays the launches of a run as one CUDA graph.

#ifndef ONNXC_GPU_GRAPH_H
#define ONNXC_GPU_GRAPH_H

#include "Runtime.h"

// Decides whether the run's kernels are launched, captured or replayed.
void choose_mode(onnxc_context *context);
// Comes before each launch. False if the graph takes its place.
bool should_launch(onnxc_context *context);
// Comes after the last launch, and submits what has been captured. If the
// capture is not `intact`, or the driver refuses it, the mode becomes
// CAPTURE_LOST.
void end_capture(onnxc_context *context, bool intact);

#endif
