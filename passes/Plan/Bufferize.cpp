#include "dialects/Plan/Layout.h"
#include "dialects/Plan/Signature.h"
#include "dialects/Plan/State.h"
#include "lib/Support/Error.h"
#include "passes/Device.h"
#include "passes/Passes.h"
#include "passes/Plan/InPlace.h"
#include "passes/Plan/KernelTable.h"
#include "passes/Plan/Storage.h"

namespace onnxc {

#define GEN_PASS_DEF_BUFFERIZE
#include "passes/Passes.h.inc"

using plan::Strided;

namespace {

/// A concatenation, an append to a cache or a piece of a loop's result: its
/// inputs lie one after the other along an axis of its result, from the
/// position `start` on.
struct Join {
  Value result;
  OperandRange inputs;
  int64_t axis;
  Size start;

  static std::optional<Join> of(Operation *op) {
    if (auto concat = dyn_cast<graph::ConcatOp>(op))
      return Join{concat, concat.getInputs(), concat.getAxis(), 0};
    if (auto place = dyn_cast<plan::PlaceOp>(op))
      return Join{place.getWhole(), op->getOperands(), place.getAxis(),
                  place.getStart()};
    if (auto append = dyn_cast<plan::StateAppendOp>(op))
      return Join{append, append.getInputs(), append.getAxis(),
                  append.getState().getBefore()[append.getAxis()]};
    return std::nullopt;
  }
};

class Bufferizer {
public:
  Bufferizer(func::FuncOp model, const Devices &devices, bool streams)
      : model(model), devices(devices), b(model.getLoc(), model.getContext()),
        facts(model), storage(b, model, facts, streams),
        kernels(model, devices.of(model)) {}

  void run();

private:
  void addStateBuffers(SmallVectorImpl<DictionaryAttr> &attributes);
  void visit(Operation *op);
  void visitBranches(graph::IfOp op);
  void visitLoop(graph::LoopOp op);
  void collectGarbage(plan::LoopOp loop, ValueRange results);
  void call(StringRef routine, ValueRange inputs, ValueRange results,
            ArrayRef<Size> parameters, StringAttr function = {});
  ArrayRef<Strided> partsOf(const Join &join);
  std::optional<Strided> placeInJoin(Value tensor);
  void visitJoin(const Join &join);
  void visitGroup(plan::GroupOp op);
  Strided prepare(Value result, bool keeping = false) {
    return storage.prepare(result, keeping);
  }
  void launch(Region &body, ArrayRef<Access> accesses, plan::DeviceAttr device);
  void launchCopy(Value source, const Strided &destination);

  func::FuncOp model;
  const Devices &devices;
  ImplicitLocOpBuilder b;
  SizeFacts facts;
  Storage storage;
  KernelTable kernels;
  /// The inputs of joins that are in their places already.
  DenseSet<Value> written;
  /// Where each input of a join lies in its result.
  DenseMap<Value, SmallVector<Strided>> joinParts;
};

} // namespace

ArrayRef<Strided> Bufferizer::partsOf(const Join &join) {
  SmallVector<Strided> &parts = joinParts[join.result];
  if (!parts.empty())
    return parts;
  Strided part = plan::layoutOf(join.result);
  part.offset += join.start * part.strides[join.axis];
  for (Value input : join.inputs) {
    for (auto [stride, size] :
         llvm::zip(parts.emplace_back(part).strides, shapeOf(input)))
      stride = size == 1 ? 0 : stride;
    part.offset += shapeOf(input)[join.axis] * part.strides[join.axis];
  }
  return parts;
}

/// A group can write into the join that alone uses it, if what it
/// writes as vectors stays contiguous there.
std::optional<Strided> Bufferizer::placeInJoin(Value tensor) {
  auto group = tensor.getDefiningOp<plan::GroupOp>();
  if (!group || !tensor.hasOneUse())
    return std::nullopt;
  Operation *user = *tensor.user_begin();
  std::optional<Join> join = Join::of(user);
  if (!join || plan::deviceOf(user) != plan::deviceOf(group) ||
      user->getBlock() != group->getBlock() ||
      !facts.isKnownAhead(typeOf(join->result)) ||
      belongsTo<graph::Serial>(plan::findAnchor(group.getBody())))
    return std::nullopt;
  Strided part = partsOf(*join)[tensor.use_begin()->getOperandNumber()];
  for (auto [own, there] :
       llvm::zip(plan::layoutOf(tensor).strides, part.strides))
    if (own == 1 && there != 1)
      return std::nullopt;
  return part;
}

/// The last access is the result's.
void Bufferizer::launch(Region &body, ArrayRef<Access> accesses,
                        plan::DeviceAttr device) {
  SmallVector<Attribute> layouts;
  SmallVector<Value> operands;
  Shape offsets;
  for (const Access &access : accesses) {
    layouts.push_back(access.layout);
    operands.push_back(access.buffer);
    offsets.push_back(access.offset);
  }
  bool streams = llvm::any_of(accesses, [](const Access &access) {
    return access.layout.getPanels() && access.layout.getPanels().getStreamed();
  });
  Size bytes =
      facts.capacityOf(devices.workspaceOf(plan::findAnchor(body), streams));
  OpBuilder outside(model);
  auto kernel = plan::KernelOp::create(
      outside, b.getLoc(), "", b.getArrayAttr(layouts), /*entries=*/nullptr);
  kernel.getBody().takeBody(body);
  plan::setDevice(kernel, device);
  if (Type precision = precisionOf(model))
    kernel->setAttr(graph::precisionAttr, TypeAttr::get(precision));
  kernel = kernels.intern(b, kernel);
  Value workspace;
  if (bytes != 0)
    workspace = plan::WorkspaceOp::create(
        b, ceilDiv(bytes, plan::bufferAlignment) * plan::bufferAlignment,
        ValueRange());
  plan::LaunchOp::create(b, kernel.getName(), ArrayRef(operands).drop_back(),
                         operands.back(), offsets, workspace);
}

void Bufferizer::launchCopy(Value source, const Strided &destination) {
  Region body;
  OpBuilder inside(b.getContext());
  Block *block = inside.createBlock(&body, {}, source.getType(), b.getLoc());
  plan::YieldOp::create(inside, b.getLoc(), block->getArgument(0));
  Access to = storage.write(destination);
  plan::DeviceAttr device = plan::memoryOf(to.buffer);
  launch(body, {storage.read(source, device), to}, device);
}

void Bufferizer::call(StringRef routine, ValueRange inputs, ValueRange results,
                      ArrayRef<Size> parameters, StringAttr function) {
  SmallVector<Value> operands;
  SmallVector<Type> types;
  Shape offsets;
  auto add = [&](Value tensor, const Access &access) {
    operands.push_back(access.buffer);
    types.push_back(tensor.getType());
    offsets.push_back(access.offset);
  };
  for (auto [position, input] : llvm::enumerate(inputs))
    add(input, routine == plan::rowsRoutine && position == 0
                   ? storage.readInPlace(input)
                   : storage.read(input, plan::host));
  for (Value result : results)
    add(result, storage.write(prepare(result)));
  plan::CallOp::create(b, routine, operands, offsets, b.getTypeArrayAttr(types),
                       parameters, function);
}

/// A carried value lives in its result's buffer. Unless the next one can be
/// written there at once, each trip ends by copying it.
void Bufferizer::visitLoop(graph::LoopOp op) {
  Block &body = op.getBody().front();
  for (auto [first, argument, result] :
       llvm::zip(op.getInitial(), body.getArguments(), op.getOutputs())) {
    launchCopy(first, prepare(result));
    storage.assign(argument, storage.bufferOf(result));
  }
  ValueRange given = body.getTerminator()->getOperands();
  size_t carried = op.getInitial().size();
  SmallVector<size_t> copied;
  for (size_t k = 0; k < carried; ++k)
    if (canCarryInPlace(op, k))
      storage.assign(given[k], storage.bufferOf(op.getResult(k)));
    else if (given[k] != body.getArgument(k))
      copied.push_back(k);
  // The condition is carried too, by an argument that is added for it.
  Value flag;
  if (Value condition = op.getCondition()) {
    flag = body.addArgument(condition.getType(), op.getLoc());
    storage.assign(flag, storage.allocate(typeOf(flag), plan::host));
    launchCopy(condition, prepare(flag));
  }

  auto loop = plan::LoopOp::create(b, op.getIndex(), op.getLimit(),
                                   flag ? storage.bufferOf(flag) : nullptr);
  OpBuilder::InsertionGuard guard(b);
  b.createBlock(&loop.getBody());
  for (Operation &inner : body.without_terminator())
    visit(&inner);

  b.setLoc(op.getLoc());
  for (auto [slice, result] :
       llvm::drop_begin(llvm::zip(given, op.getOutputs()), carried)) {
    if (plan::findPlace(result))
      continue;
    Strided place = prepare(result, /*keeping=*/true);
    place.offset = op.getIndex() * place.strides.front();
    place.strides.erase(place.strides.begin());
    launchCopy(slice, place);
  }
  if (flag)
    launchCopy(given.back(), prepare(flag));
  for (size_t k : copied)
    launchCopy(given[k], prepare(op.getResult(k)));
  collectGarbage(loop, op.getOutputs());
}

/// Has each trip end by freeing the strings and the items that no result refers
/// to; see lib/Runtime/Collector.c.
void Bufferizer::collectGarbage(plan::LoopOp loop, ValueRange results) {
  bool allocates = false;
  loop.walk([&](plan::CallOp call) { allocates |= plan::usesHeap(call); });
  SmallVector<Value> roots;
  for (Value result : results)
    if (typeOf(result).getElementType().isInteger(64))
      roots.push_back(storage.bufferOf(result));
  if (!allocates || llvm::any_of(roots, [](Value root) {
        return plan::memoryOf(root) != plan::host;
      }))
    return;

  auto callOn = [&](StringRef routine, ValueRange buffers,
                    ArrayRef<Size> parameters = {}) {
    auto types = llvm::map_to_vector(
        buffers, [](Value buffer) -> Type { return plan::tensorIn(buffer); });
    plan::CallOp::create(b, routine, buffers, Shape(buffers.size(), 0),
                         b.getTypeArrayAttr(types), parameters, StringAttr());
  };
  b.setInsertionPoint(loop);
  Value record =
      storage.allocate(TensorType::get(Size(2), b.getI64Type()), plan::host);
  callOn("enter_loop", record);
  b.setInsertionPointToEnd(&loop.getBody().front());
  Size count = std::ssize(roots);
  roots.insert(roots.begin(), record);
  callOn("collect", roots, count);
  b.setInsertionPointAfter(loop);
  callOn("leave_loop", {});
}

/// Each branch ends by copying what it gives into the buffers of the results.
/// The next value of a state is in its buffer already.
void Bufferizer::visitBranches(graph::IfOp op) {
  Access condition = storage.read(op.getCondition(), plan::host);
  auto branches = plan::BranchOp::create(b, condition.buffer, condition.offset);
  OpBuilder::InsertionGuard guard(b);
  for (auto [from, to] : llvm::zip(op->getRegions(), branches->getRegions())) {
    b.createBlock(&to);
    for (Operation &inner : from.front().without_terminator())
      visit(&inner);
    b.setLoc(op.getLoc());
    for (auto [value, result] : llvm::zip(
             from.front().getTerminator()->getOperands(), op.getResults()))
      if (!plan::stateUpdatedBy(result))
        launchCopy(value, prepare(result));
  }
}

void Bufferizer::visitJoin(const Join &join) {
  prepare(join.result);
  for (auto [input, part] : llvm::zip(join.inputs, partsOf(join)))
    if (!written.contains(input))
      launchCopy(input, part);
}

void Bufferizer::visitGroup(plan::GroupOp op) {
  Operation *anchor = plan::findAnchor(op.getBody());
  plan::DeviceAttr device = plan::deviceOf(op), memory = plan::memoryOf(device);
  SmallVector<Access> accesses;
  for (auto [input, argument] :
       llvm::zip(op.getInputs(), op.getBody().getArguments())) {
    if (llvm::all_of(argument.getUsers(), llvm::IsaPred<graph::MapOp>))
      if (std::optional<Access> shared = storage.readFromPanels(input)) {
        accesses.push_back(*shared);
        continue;
      }
    OperandLayout wanted = devices.layoutFor(argument);
    accesses.push_back(goesInPanels(input, wanted)
                           ? storage.readPacked(input, wanted, memory,
                                                devices.strategyOf(anchor)
                                                    ->workspaceToStream(anchor)
                                                    .has_value())
                           : storage.read(input, memory));
  }
  std::optional<Strided> part = placeInJoin(op);
  if (part)
    written.insert(op);
  accesses.push_back(storage.write(part ? *part : prepare(op)));
  launch(op.getBody(), accesses, device);
}

static bool keepsStateAsItIs(Operation *op) {
  auto replace = dyn_cast<plan::StateReplaceOp>(op);
  auto read = op->getOperand(0).getDefiningOp<plan::StateReadOp>();
  return replace && read && read.getState() == replace.getState() &&
         read.getState().getOnce();
}

void Bufferizer::visit(Operation *op) {
  b.setLoc(op->getLoc());
  if (isa<graph::RequireOp, graph::AssignOp, plan::PieceOp>(op)) {
    b.clone(*op);
  } else if (auto bind = dyn_cast<graph::BindOp>(op)) {
    Access source = storage.read(bind.getInput(), plan::host);
    for (auto [index, stride] :
         llvm::zip(bind.getPosition(), source.layout.getStrides()))
      source.offset += index * stride;
    plan::BindOp::create(b, bind.getSymbol(), source.buffer, source.offset);
  } else if (auto routine = dyn_cast<graph::CallOp>(op)) {
    call(routine.getRoutine(), routine.getInputs(), routine.getOutputs(),
         routine.getParameters(), routine.getFunctionAttr());
  } else if (auto loop = dyn_cast<graph::LoopOp>(op)) {
    visitLoop(loop);
  } else if (auto choice = dyn_cast<graph::IfOp>(op)) {
    visitBranches(choice);
  } else if (isa<plan::CopyOp, plan::StateReplaceOp>(op)) {
    if (!keepsStateAsItIs(op))
      launchCopy(op->getOperand(0), prepare(op->getResult(0)));
  } else if (std::optional<Join> join = Join::of(op)) {
    visitJoin(*join);
  } else if (auto group = dyn_cast<plan::GroupOp>(op)) {
    visitGroup(group);
  }
}

void Bufferizer::addStateBuffers(SmallVectorImpl<DictionaryAttr> &attributes) {
  for (plan::StateAttr state : plan::statesOf(model))
    for (int64_t k = 0; k < state.getNumBuffers(); ++k) {
      attributes.push_back(
          b.getDictionaryAttr(b.getNamedAttr(plan::stateBufferAttr, state)));
      storage.addStateBuffer(
          state, model.front().addArgument(state.getBuffer(), model.getLoc()));
    }
}

void Bufferizer::run() {
  Block &body = model.front();
  Operation *outputs = body.getTerminator();
  auto tensorOps =
      llvm::to_vector(llvm::make_pointer_range(body.without_terminator()));
  b.setInsertionPoint(outputs);

  SmallVector<DictionaryAttr> attributes;
  // Null if a routine converts it.
  auto addPort = [&](Value tensor, DictionaryAttr given) {
    attributes.push_back(given ? given : b.getDictionaryAttr({}));
    BlockArgument buffer = body.addArgument(
        plan::BufferType::get(typeOf(tensor)), tensor.getLoc());
    return plan::Port(typeOf(tensor), given).isDirect() ? buffer : nullptr;
  };
  unsigned inputCount = body.getNumArguments();
  for (unsigned position : llvm::seq(inputCount)) {
    Value input = body.getArgument(position);
    if (Value port = addPort(input, model.getArgAttrDict(position)))
      storage.assign(input, port);
    else
      call("receive", {}, input, Size(std::ssize(attributes) - 1));
  }
  SmallVector<std::pair<Value, int64_t>> delivered;
  for (auto [position, output] : llvm::enumerate(outputs->getOperands())) {
    NamedAttrList list(model.getResultAttrDict(position));
    list.set(plan::outputAttr, b.getUnitAttr());
    if (BlockArgument port =
            addPort(output, list.getDictionary(b.getContext())))
      storage.assignOutput(rootOf(output), port);
    else
      delivered.emplace_back(output, position);
  }
  addStateBuffers(attributes);

  model.walk([&](plan::GroupOp group) {
    for (auto [input, argument] :
         llvm::zip(group.getInputs(), group.getBody().getArguments()))
      if (OperandLayout wanted = devices.layoutFor(argument);
          goesInPanels(input, wanted))
        storage.notePacked(input, wanted);
  });
  for (Operation *op : tensorOps)
    visit(op);
  b.setLoc(model.getLoc());
  storage.finishOutputs();
  for (auto [output, position] : delivered)
    call("deliver", output, {}, Size(position));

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
  Bufferize(const Devices &devices, BufferizeOptions options)
      : BufferizeBase(options), devices(devices) {}

  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>())
      Bufferizer(model, devices, streams).run();
  }

  const Devices &devices;
};
} // namespace

std::unique_ptr<Pass> createBufferize(const Devices &devices,
                                      BufferizeOptions options) {
  return std::make_unique<Bufferize>(devices, options);
}

} // namespace onnxc
