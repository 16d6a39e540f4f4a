// Winograd's F(m x m, 3 x 3): a convolution with fewer multiplications.
//
// The result is cut into patches of m x m pixels, each of which sees
// (m + 2) x (m + 2) of the input. Those, and at compile time the filter, are
// evaluated at as many points, where the convolution is one matrix product over
// the channels for each point. Interpolating the products gives the patch.
//
// Other windows are transformed along one axis, or add more terms to those
// products: see Geometry.
//
// A task takes a block of patches through all three steps for one panel of the
// result's channels, so what lies between the steps never leaves the cache.
//
// Each point mixes pixels from all over the patch, so a NaN, or the rounding
// error of a huge value, would reach results whose windows do not hold it. The
// first step notices such a patch, and the last one convolves it directly.

#pragma once

#include "targets/CPU/Strategies/Winograd/Blocking.h"

namespace onnxc::cpu::winograd {

Work emitConvolution(Kernel &k, graph::ConvOp op, const Blocking &blocking);

} // namespace onnxc::cpu::winograd
