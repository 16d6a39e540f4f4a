#include "dialects/Plan/Layout.h"
#include "dialects/Plan/Signature.h"
#include "passes/Passes.h"
#include "passes/Strategy.h"
#include "llvm/ADT/StringExtras.h"

namespace onnxc {

#define GEN_PASS_DEF_BUFFERIZE
#include "passes/Passes.h.inc"

using plan::Strided;

/// `matmul_tiles_6x4`, or for a kernel with no strategy its last op: `add`.
static std::string describe(plan::KernelOp kernel) {
  Operation *anchor = plan::findAnchor(kernel.getBody());
  if (plan::StrategyAttr strategy = plan::strategyOf(anchor)) {
    std::string name = llvm::join(llvm::split(strategy.getLabel(), '.'), "_");
    for (auto [index, parameter] : llvm::enumerate(strategy.getParameters()))
      name += (index ? "x" : "_") + std::to_string(parameter);
    return name;
  }
  Operation *last = anchor ? anchor : kernel.getYielded().getDefiningOp();
  return last ? last->getName().stripDialect().str() : "copy";
}

namespace {

/// A tensor as a kernel gets it.
struct Access {
  Value buffer;
  Size offset;
  plan::LayoutAttr layout;
};

class Bufferizer {
public:
  Bufferizer(func::FuncOp model, const Target &target)
      : model(model), target(target), b(model.getLoc(), model.getContext()) {}

  void run();

private:
  void visit(Operation *op);
  void visitBranches(graph::IfOp op);
  void visitLoop(graph::LoopOp op);
  void call(StringRef routine, ValueRange inputs, ValueRange results,
            ArrayRef<Size> parameters, StringAttr function = {});
  /// The layout of a result that is about to be written.
  Strided prepare(Value result, bool keeping = false);
  /// Buffers and weights are declared where every branch sees them.
  void leaveBranches() {
    while (b.getBlock() != &model.front())
      b.setInsertionPoint(b.getBlock()->getParentOp());
  }
  Value bufferOf(Value root);
  Value weight(graph::ConstantOp constant, plan::PackingAttr packing,
               ArrayRef<Size> shape);
  Access access(const Strided &tensor);
  Access packedAccess(Value tensor, const OperandLayout &wish);
  void launch(Region &body, ArrayRef<Access> accesses);
  void launchCopy(Value source, const Strided &destination);
  plan::KernelOp intern(plan::KernelOp kernel);

  func::FuncOp model;
  const Target &target;
  ImplicitLocOpBuilder b;
  DenseMap<Value, Value> buffers;
  DenseMap<std::pair<Attribute, Attribute>, Value> weights;
  DenseMap<Attribute, SmallVector<plan::KernelOp>> kernelsByLayouts;
  int kernelCount = 0;
};

} // namespace

Value Bufferizer::weight(graph::ConstantOp constant, plan::PackingAttr packing,
                         ArrayRef<Size> shape) {
  OpBuilder::InsertionGuard guard(b);
  leaveBranches();
  Value &buffer = weights[{constant.getValue(), packing}];
  if (!buffer)
    buffer =
        plan::WeightOp::create(b, constant.getLoc(),
                               plan::BufferType::get(TensorType::get(
                                   shape, constant.getType().getElementType())),
                               constant.getValue(), packing, IntegerAttr());
  return buffer;
}

Value Bufferizer::bufferOf(Value root) {
  if (auto constant = root.getDefiningOp<graph::ConstantOp>())
    return weight(constant, nullptr, shapeOf(root));
  OpBuilder::InsertionGuard guard(b);
  leaveBranches();
  Value &buffer = buffers[root];
  if (!buffer)
    buffer = plan::AllocOp::create(b, plan::BufferType::get(typeOf(root)),
                                   ValueRange(), IntegerAttr());
  return buffer;
}

Strided Bufferizer::prepare(Value result, bool keeping) {
  if (Value buffer = bufferOf(result); plan::isDynamic(buffer))
    plan::ReserveOp::create(b, buffer, keeping);
  return plan::layoutOf(result);
}

Access Bufferizer::access(const Strided &tensor) {
  return {bufferOf(tensor.root), tensor.offset,
          b.getAttr<plan::LayoutAttr>(tensor.strides, plan::PanelsAttr())};
}

Access Bufferizer::packedAccess(Value tensor, const OperandLayout &wish) {
  // An axis that is only broadcast stays so, and is stored once.
  Strided source = plan::layoutOf(tensor);
  SmallVector<int64_t> sizes, steps;
  for (int64_t axis : wish.order) {
    bool repeats = source.strides[axis] == 0 && axis != wish.order.back();
    sizes.push_back(repeats ? 1 : shapeOf(tensor)[axis].constantTerm());
    steps.push_back(source.strides[axis].constantTerm());
  }
  Shape stored{llvm::divideCeilSigned(sizes.back(), wish.panelWidth)};
  llvm::append_range(stored, ArrayRef(sizes).drop_back());
  stored.push_back(wish.panelWidth);

  Shape storedStrides = rowMajorStrides(stored), strides(sizes.size());
  for (auto [k, axis] : llvm::enumerate(wish.order))
    strides[axis] = stored[k + 1] == 1 ? 0 : storedStrides[k + 1];
  auto packing = b.getAttr<plan::PackingAttr>(
      source.offset.constantTerm(), b.getDenseI64ArrayAttr(sizes),
      b.getDenseI64ArrayAttr(steps), wish.panelWidth);
  auto panels = b.getAttr<plan::PanelsAttr>(wish.order.back(), wish.panelWidth,
                                            storedStrides[0].constantTerm());
  return {
      weight(source.root.getDefiningOp<graph::ConstantOp>(), packing, stored),
      0, b.getAttr<plan::LayoutAttr>(strides, panels)};
}

/// Returns an earlier kernel that is equal, or else names this one.
plan::KernelOp Bufferizer::intern(plan::KernelOp kernel) {
  SmallVector<plan::KernelOp> &alike = kernelsByLayouts[kernel.getLayouts()];
  for (plan::KernelOp other : alike)
    if (OperationEquivalence::isRegionEquivalentTo(
            &other.getBody(), &kernel.getBody(),
            OperationEquivalence::IgnoreLocations)) {
      kernel.erase();
      return other;
    }
  kernel.setName(formatv("k{0}_{1}", kernelCount++, describe(kernel)).str());
  return alike.emplace_back(kernel);
}

/// The last access is the result's.
void Bufferizer::launch(Region &body, ArrayRef<Access> accesses) {
  SmallVector<Attribute> layouts;
  SmallVector<Value> operands;
  Shape offsets;
  for (const Access &access : accesses) {
    layouts.push_back(access.layout);
    operands.push_back(access.buffer);
    offsets.push_back(access.offset);
  }
  OpBuilder outside(model);
  auto kernel =
      plan::KernelOp::create(outside, b.getLoc(), "", b.getArrayAttr(layouts));
  kernel.getBody().takeBody(body);
  plan::LaunchOp::create(b, intern(kernel).getName(),
                         ArrayRef(operands).drop_back(), operands.back(),
                         offsets);
}

void Bufferizer::launchCopy(Value source, const Strided &destination) {
  Region body;
  OpBuilder inside(b.getContext());
  Block *block = inside.createBlock(&body, {}, source.getType(), b.getLoc());
  plan::YieldOp::create(inside, b.getLoc(), block->getArgument(0));
  launch(body, {access(plan::layoutOf(source)), access(destination)});
}

void Bufferizer::call(StringRef routine, ValueRange inputs, ValueRange results,
                      ArrayRef<Size> parameters, StringAttr function) {
  SmallVector<Value> operands;
  SmallVector<Type> types;
  Shape offsets;
  auto add = [&](Value tensor, const Strided &layout) {
    operands.push_back(bufferOf(layout.root));
    types.push_back(tensor.getType());
    offsets.push_back(layout.offset);
  };
  for (Value input : inputs)
    add(input, plan::layoutOf(input));
  for (Value result : results)
    add(result, prepare(result));
  plan::CallOp::create(b, routine, operands, offsets, b.getTypeArrayAttr(types),
                       parameters, function);
}

/// A carried value lives in its result's buffer, and each trip ends by copying
/// the next one there.
void Bufferizer::visitLoop(graph::LoopOp op) {
  Block &body = op.getBody().front();
  for (auto [first, argument, result] :
       llvm::zip(op.getInitial(), body.getArguments(), op.getOutputs())) {
    launchCopy(first, prepare(result));
    Value buffer = bufferOf(result);
    buffers[argument] = buffer;
  }
  // The condition is carried too, by an argument that is added for it.
  ValueRange given = body.getTerminator()->getOperands();
  Value flag;
  if (Value condition = op.getCondition()) {
    flag = body.addArgument(condition.getType(), op.getLoc());
    launchCopy(condition, prepare(flag));
  }

  auto loop = plan::LoopOp::create(b, op.getIndex(), op.getLimit(),
                                   flag ? bufferOf(flag) : nullptr);
  OpBuilder::InsertionGuard guard(b);
  b.createBlock(&loop.getBody());
  for (Operation &inner : body.without_terminator())
    visit(&inner);

  b.setLoc(op.getLoc());
  size_t carried = op.getInitial().size();
  for (auto [slice, result] :
       llvm::drop_begin(llvm::zip(given, op.getOutputs()), carried)) {
    Strided place = prepare(result, /*keeping=*/true);
    place.offset = op.getIndex() * place.strides.front();
    place.strides.erase(place.strides.begin());
    launchCopy(slice, place);
  }
  if (flag)
    launchCopy(given.back(), prepare(flag));
  for (size_t k = 0; k < carried; ++k)
    if (given[k] != body.getArgument(k))
      launchCopy(given[k], prepare(op.getResult(k)));
}

/// Each branch ends by copying what it gives into the buffers of the results.
void Bufferizer::visitBranches(graph::IfOp op) {
  Access condition = access(plan::layoutOf(op.getCondition()));
  auto branches = plan::BranchOp::create(b, condition.buffer, condition.offset);
  OpBuilder::InsertionGuard guard(b);
  for (auto [from, to] : llvm::zip(op->getRegions(), branches->getRegions())) {
    b.createBlock(&to);
    for (Operation &inner : from.front().without_terminator())
      visit(&inner);
    b.setLoc(op.getLoc());
    for (auto [value, result] : llvm::zip(
             from.front().getTerminator()->getOperands(), op.getResults()))
      launchCopy(value, prepare(result));
  }
}

void Bufferizer::visit(Operation *op) {
  b.setLoc(op->getLoc());
  if (isa<graph::RequireOp, graph::AssignOp>(op)) {
    b.clone(*op);
  } else if (auto bind = dyn_cast<graph::BindOp>(op)) {
    Strided source = plan::layoutOf(bind.getInput());
    for (auto [index, stride] : llvm::zip(bind.getPosition(), source.strides))
      source.offset += index * stride;
    plan::BindOp::create(b, bind.getSymbol(), bufferOf(source.root),
                         source.offset);
  } else if (auto routine = dyn_cast<graph::CallOp>(op)) {
    call(routine.getRoutine(), routine.getInputs(), routine.getOutputs(),
         routine.getParameters(), routine.getFunctionAttr());
  } else if (auto loop = dyn_cast<graph::LoopOp>(op)) {
    visitLoop(loop);
  } else if (auto choice = dyn_cast<graph::IfOp>(op)) {
    visitBranches(choice);
  } else if (auto copy = dyn_cast<plan::CopyOp>(op)) {
    launchCopy(copy.getInput(), prepare(copy));
  } else if (auto concat = dyn_cast<graph::ConcatOp>(op)) {
    Strided part = prepare(concat);
    for (Value input : concat.getInputs()) {
      launchCopy(input, part);
      part.offset +=
          shapeOf(input)[concat.getAxis()] * part.strides[concat.getAxis()];
    }
  } else if (auto group = dyn_cast<plan::GroupOp>(op)) {
    SmallVector<Access> accesses;
    for (auto [input, argument] :
         llvm::zip(group.getInputs(), group.getBody().getArguments())) {
      OperandLayout wish = target.layoutFor(argument);
      accesses.push_back(wish.panelWidth && plan::isPackable(input)
                             ? packedAccess(input, wish)
                             : access(plan::layoutOf(input)));
    }
    accesses.push_back(access(prepare(group)));
    launch(group.getBody(), accesses);
  }
}

void Bufferizer::run() {
  Block &body = model.front();
  Operation *outputs = body.getTerminator();
  auto tensorOps =
      llvm::to_vector(llvm::make_pointer_range(body.without_terminator()));
  b.setInsertionPoint(outputs);

  SmallVector<DictionaryAttr> attributes;
  auto addPort = [&](Value tensor, DictionaryAttr given) {
    attributes.push_back(given ? given : b.getDictionaryAttr({}));
    Value buffer = body.addArgument(plan::BufferType::get(typeOf(tensor)),
                                    tensor.getLoc());
    bool isDirect = plan::Port(typeOf(tensor), given).isDirect();
    if (isDirect)
      buffers[plan::layoutOf(tensor).root] = buffer;
    return isDirect;
  };
  unsigned inputCount = body.getNumArguments();
  for (unsigned position : llvm::seq(inputCount))
    if (Value input = body.getArgument(position);
        !addPort(input, model.getArgAttrDict(position)))
      call("receive", {}, input, Size(position));
  SmallVector<unsigned> delivered;
  for (unsigned position : llvm::seq(outputs->getNumOperands())) {
    NamedAttrList list(model.getResultAttrDict(position));
    list.set(plan::outputAttr, b.getUnitAttr());
    if (!addPort(outputs->getOperand(position),
                 list.getDictionary(b.getContext())))
      delivered.push_back(position);
  }

  for (Operation *op : tensorOps)
    visit(op);
  b.setLoc(model.getLoc());
  for (unsigned position : delivered)
    call("deliver", outputs->getOperand(position), {}, Size(position));

  outputs->setOperands({});
  for (Operation *op : llvm::reverse(tensorOps))
    op->erase();
  body.eraseArguments(0, inputCount);
  model.setType(b.getFunctionType(body.getArgumentTypes(), {}));
  model.setAllArgAttrs(attributes);
  model.removeResAttrsAttr();
}

namespace {
struct Bufferize : impl::BufferizeBase<Bufferize> {
  explicit Bufferize(const Target &target) : target(target) {}

  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>())
      Bufferizer(model, target).run();
  }

  const Target &target;
};
} // namespace

std::unique_ptr<Pass> createBufferize(const Target &target) {
  return std::make_unique<Bufferize>(target);
}

} // namespace onnxc
