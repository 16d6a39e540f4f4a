// RUN: onnxc-opt %s | onnxc-opt | FileCheck %s

// Sizes print in one form, whichever they were written in.
// CHECK-LABEL: @sizes
// CHECK-SAME: [2*batch*seq + 1, floordiv(h + 1, 2) - 1, "past + 1"[1, 2048], min(seq, 512)]
func.func private @sizes(!graph.tensor<
    [1 + seq*batch*2, floordiv(h - 1, 2), "past + 1"[1, 2048], min(512, seq)], f32>)
