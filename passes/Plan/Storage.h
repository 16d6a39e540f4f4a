// Finds the buffer of each tensor, for the pass `bufferize`.

#pragma once

#include "dialects/Plan/Layout.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "passes/Strategy.h"

namespace onnxc {

/// A tensor as a kernel gets it.
struct Access {
  Value buffer;
  Size offset;
  plan::LayoutAttr layout;
};

class Storage {
public:
  /// The steps that make a buffer ready are added where `b` is at the time.
  Storage(ImplicitLocOpBuilder &b, func::FuncOp model, bool streams);

  Value bufferOf(Value root);
  void assign(Value root, Value buffer) { buffers[root] = buffer; }

  /// The layout of a result that is about to be written.
  plan::Strided prepare(Value result, bool keeping = false);
  Access access(const plan::Strided &tensor);

  /// As `access`, but a streamed weight is loaded first.
  Access read(Value tensor);
  /// A constant, packed as a strategy wishes.
  Access readPacked(Value tensor, const OperandLayout &wish,
                    bool canFetchPanels);

private:
  /// Buffers and weights are declared where every branch sees them.
  template <typename Op, typename... Args>
  Value declare(TensorType type, Args... args);
  Value weight(Value constant, plan::PackingAttr packing, ArrayRef<Size> shape);
  Value load(Value weight, const Size &offset, const Size &count);

  ImplicitLocOpBuilder &b;
  func::FuncOp model;
  bool streams;
  DenseMap<Value, Value> buffers;
  DenseMap<std::pair<Attribute, Attribute>, Value> weights;
};

} // namespace onnxc
