// Stores each row of a cache as bytes and a scale, which are two states:
//
//   scale = max(abs(row)) / 127
//   codes = round(row / scale)

#include "dialects/Plan/Layout.h"
#include "dialects/Plan/State.h"
#include "passes/Optimize/Rule.h"
#include "passes/Passes.h"

namespace onnxc {

#define GEN_PASS_DEF_QUANTIZECACHES
#include "passes/Passes.h.inc"

using namespace graph;

namespace {

struct QuantizedRows {
  Value codes, scales;
};

class CacheQuantizer {
public:
  void visit(Operation *op);

private:
  void visitAccess(Operation *op, plan::StateAttr state);
  void visitBranches(IfOp op);
  void visitCommit(plan::StateCommitOp op);
  void replace(graph::Builder &b, Value old, QuantizedRows rows);

  /// By the floats that stand in for a value of a state.
  DenseMap<Value, QuantizedRows> quantized;
};

} // namespace

static bool canQuantize(plan::StateAttr state) {
  return state && (state.isCache() || state.getOnce()) &&
         isa<FloatType>(state.getBuffer().getElementType()) &&
         state.getBefore().size() >= 2;
}

/// The axis along which elements share a scale.
static int64_t rowAxisOf(plan::StateAttr state) {
  int64_t last = std::ssize(state.getBefore()) - 1;
  return state.getAxis() == last ? last - 1 : last;
}

static QuantizedRows quantize(Expr rows, int64_t axis, Type byte) {
  Expr x = rows.cast(Float32Type::get(byte.getContext()));
  Expr scale = abs(x).reduce(Combiner::Max, axis) / 127;
  return {select(scale > 0, round(x / scale), 0).cast(byte), scale};
}

/// Attention takes the bytes and their scales, if the views on the way there
/// leave the rows as they are. `rows.scales` has the shape of `floats`.
static void passToAttention(Value floats, QuantizedRows rows) {
  for (OpOperand *use :
       llvm::to_vector(llvm::make_pointer_range(floats.getUses()))) {
    Operation *user = use->getOwner();
    graph::Builder b(user);
    auto viewOf = [&](Value tensor) {
      Operation *view = b.clone(*user);
      view->setOperand(0, tensor);
      Value result = view->getResult(0);
      result.setType(
          withElementType(result.getType(), typeOf(tensor).getElementType()));
      return result;
    };
    auto attention = dyn_cast<AttentionOp>(user);
    if (isa<WidenOp, CastOp>(user) &&
        typeOf(user->getResult(0)).getElementType().isF32()) {
      passToAttention(user->getResult(0), rows);
    } else if (belongsTo<View>(user)) {
      passToAttention(user->getResult(0),
                      {viewOf(rows.codes), viewOf(rows.scales)});
    } else if (attention && isFactor(*use) && use->getOperandNumber() > 0) {
      std::optional<plan::Strided> layout = plan::findLayout(rows.scales);
      if (!layout || layout->strides.back() != 0)
        continue;
      bool isKey = *use == attention.getKeyMutable();
      use->set(rows.codes);
      // This moves the op's operands, so the list of uses is made anew.
      (isKey ? attention.getKeyScalesMutable()
             : attention.getValueScalesMutable())
          .assign(b(rows.scales).slice(typeOf(floats).getRank() - 1, 0, 1));
      return passToAttention(floats, rows);
    }
  }
}

void CacheQuantizer::replace(graph::Builder &b, Value old, QuantizedRows rows) {
  Expr factors = b(rows.scales).broadcastTo(shapeOf(old));
  Value floats = (b(rows.codes).cast(b.getF32Type()) * factors)
                     .cast(typeOf(old).getElementType());
  passToAttention(old, {rows.codes, factors});
  old.replaceAllUsesWith(floats);
  quantized[floats] = rows;
}

void CacheQuantizer::visitAccess(Operation *op, plan::StateAttr state) {
  graph::Builder b(op);
  int64_t rowAxis = rowAxisOf(state);
  SmallVector<Value> codes, scales;
  for (Value input : op->getOperands()) {
    // A state that is written once may be replaced by itself.
    QuantizedRows rows = state.getOnce() && quantized.contains(input)
                             ? quantized.at(input)
                             : quantize(b(input), rowAxis, b.getI8Type());
    codes.push_back(rows.codes);
    scales.push_back(rows.scales);
  }

  auto accessTo = [&](StringRef suffix, Type element, ValueRange inputs) {
    auto own = [&](ArrayRef<Size> shape) {
      Shape result(shape);
      if (element.isF32())
        result[rowAxis] = 1;
      return result;
    };
    plan::BufferType buffer = state.getBuffer();
    Operation *copy = b.clone(*op);
    copy->setOperands(inputs);
    copy->setAttr("state",
                  b.getAttr<plan::StateAttr>(
                      (state.getLabel() + suffix).str(), own(state.getBefore()),
                      own(state.getAfter()),
                      b.getType<plan::BufferType>(own(buffer.getShape()),
                                                  element, buffer.getDevice()),
                      state.getAxis(), state.getWindow(), state.getTrimmed(),
                      state.getOnce()));
    Value result = copy->getResult(0);
    result.setType(TensorType::get(own(shapeOf(result)), element));
    return result;
  };
  replace(b, op->getResult(0),
          {accessTo("", b.getI8Type(), codes),
           accessTo(".scale", b.getF32Type(), scales)});
  op->erase();
}

/// A result that is a state's next value becomes its codes, and its scales go
/// after the other results.
void CacheQuantizer::visitBranches(IfOp op) {
  auto ends = llvm::map_to_vector(op.getRegions(), [](Region *branch) {
    return branch->front().getTerminator();
  });
  auto updates = llvm::filter_to_vector(
      llvm::seq(op.getNumResults()), [&](unsigned position) {
        return llvm::all_of(ends, [&](Operation *end) {
          Value codes = quantized.lookup(end->getOperand(position)).codes;
          return codes && codes.getParentBlock() == end->getBlock() &&
                 plan::stateUpdatedBy(codes);
        });
      });
  if (updates.empty())
    return;
  for (Operation *end : ends)
    for (unsigned position : updates) {
      QuantizedRows rows = quantized.at(end->getOperand(position));
      end->setOperand(position, rows.codes);
      end->insertOperands(end->getNumOperands(), rows.scales);
    }

  graph::Builder b(op);
  auto wider =
      IfOp::create(b, ends.front()->getOperandTypes(), op.getCondition());
  for (auto [to, from] : llvm::zip(wider.getRegions(), op.getRegions()))
    to->takeBody(*from);
  for (auto [index, position] : llvm::enumerate(updates))
    replace(b, op.getResult(position),
            {wider.getResult(position),
             wider.getResult(op.getNumResults() + index)});
  op.replaceAllUsesWith(wider.getResults().take_front(op.getNumResults()));
  op.erase();
}

void CacheQuantizer::visitCommit(plan::StateCommitOp op) {
  SmallVector<Value> values;
  for (Value next : op.getValues())
    if (QuantizedRows rows = quantized.lookup(next); rows.codes)
      values.append({rows.codes, rows.scales});
    else
      values.push_back(next);
  op->setOperands(values);
}

void CacheQuantizer::visit(Operation *op) {
  if (plan::StateAttr state = plan::stateNamedBy(op); canQuantize(state))
    visitAccess(op, state);
  else if (auto choice = dyn_cast<IfOp>(op))
    visitBranches(choice);
  else if (auto commit = dyn_cast<plan::StateCommitOp>(op))
    visitCommit(commit);
}

namespace {
struct QuantizeCaches : impl::QuantizeCachesBase<QuantizeCaches> {
  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>()) {
      CacheQuantizer quantizer;
      model.walk([&](Operation *op) { quantizer.visit(op); });
      optimize::removeDeadCode(model);
    }
  }
};
} // namespace

} // namespace onnxc
