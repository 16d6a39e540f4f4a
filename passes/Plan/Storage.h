// Finds the buffer of each tensor, for the pass `bufferize`.

#pragma once

#include "dialects/Plan/Layout.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "passes/SizeFacts.h"
#include "passes/Strategy.h"
#include "llvm/ADT/MapVector.h"

namespace onnxc {

/// A tensor as a kernel gets it.
struct Access {
  Value buffer;
  Size offset;
  plan::LayoutAttr layout;
};

/// Whether a tensor is a constant that can lie in the panels that a strategy
/// wants.
bool goesInPanels(Value tensor, const OperandLayout &wanted);

class Storage {
public:
  /// The steps that make a buffer ready are added where `b` is at the time.
  Storage(ImplicitLocOpBuilder &b, func::FuncOp model, const SizeFacts &facts,
          bool streams);

  /// Where a root that is no constant is written.
  Value bufferOf(Value root);
  void assign(Value root, Value buffer) { buffers[root] = buffer; }
  /// Adds the next buffer of a state.
  void addStateBuffer(plan::StateAttr state, Value buffer) {
    stateBuffers[state].push_back(buffer);
  }
  Value allocate(TensorType type, plan::DeviceAttr memory,
                 BlockArgument port = {});

  /// Has a root that is an output written to its port, or on the way there.
  void assignOutput(Value root, BlockArgument port);
  /// Adds the transfers to the ports that were not written directly.
  void finishOutputs();

  /// The layout of a result that is about to be written.
  plan::Strided prepare(Value result, bool keeping = false);
  Access write(const plan::Strided &tensor);

  /// A tensor on this device, to which it is first transferred or streamed.
  Access read(Value tensor, plan::DeviceAttr memory);
  /// A constant, packed as a strategy wants it.
  Access readPacked(Value tensor, const OperandLayout &wanted,
                    plan::DeviceAttr memory, bool canFetchPanels);
  /// Says ahead of time that `readPacked` will be asked for this.
  void notePacked(Value tensor, const OperandLayout &wanted);
  /// A table for a map, if it is the transpose of a matrix that is packed.
  std::optional<Access> readFromPanels(Value table);
  /// A constant where it lies, even if that is in the weights file.
  Access readInPlace(Value tensor);

private:
  /// Buffers and weights are declared where every branch sees them.
  template <typename Op, typename... Args>
  Value declare(TensorType type, plan::DeviceAttr memory, Args... args) {
    OpBuilder::InsertionGuard guard(b);
    while (b.getBlock() != &model.front())
      b.setInsertionPoint(b.getBlock()->getParentOp());
    return Op::create(b, plan::BufferType::get(type, memory), args...);
  }
  Value weight(Value constant, plan::PackingAttr packing, ArrayRef<Size> shape,
               plan::DeviceAttr memory);
  Value load(Value weight, const Size &offset, const Size &count);
  Value bufferOn(Value root, plan::DeviceAttr memory);
  Access access(Value buffer, const plan::Strided &place, Value tensor,
                plan::PanelsAttr panels = {});

  ImplicitLocOpBuilder &b;
  func::FuncOp model;
  const SizeFacts &facts;
  bool streams;
  /// Whether the caller's buffers may lie on either device, so that kernels
  /// cannot use them directly.
  bool transfersPorts;
  DenseMap<Value, Value> buffers;
  /// A run reads the first and writes the last, which may be the same.
  DenseMap<plan::StateAttr, SmallVector<Value, 2>> stateBuffers;
  DenseMap<std::tuple<Attribute, Attribute, Attribute>, Value> weights;
  /// By root and device: its copy there, for the steps of a block and those
  /// inside it.
  DenseMap<std::tuple<Value, Attribute, Block *>, Value> mirrors;
  /// By root.
  DenseMap<Value, std::pair<Value, OperandLayout>> packedMatrices;
  llvm::MapVector<Value, BlockArgument> outputs;
};

} // namespace onnxc
