// A group grows backwards from the op whose result it stores, and takes in each
// producer that nothing outside it uses. So no value is computed by two
// kernels, and groups cannot form a cycle.

#include "mlir/IR/IRMapping.h"
#include "passes/Device.h"
#include "passes/Passes.h"
#include "passes/Trace.h"

#include <set>

namespace onnxc {

#define GEN_PASS_DEF_GROUPKERNELS
#include "passes/Passes.h.inc"

/// Tensors that are code rather than memory. Each kernel gets its own copy.
static bool isImmediate(Operation *op) {
  if (auto map = dyn_cast_or_null<graph::MapOp>(op))
    return map.getInputs().empty() && !loopsInside(map);
  return isa_and_nonnull<graph::LiteralOp, graph::SizesOp>(op);
}

/// Ops that loop to compute an element. A kernel is built around one of them.
static bool loops(Operation *op) {
  auto map = dyn_cast<graph::MapOp>(op);
  return belongsTo<graph::Heavy>(op) || isa<graph::ReduceOp>(op) ||
         belongsTo<graph::Serial>(op) || (map && loopsInside(map));
}

static bool computes(Operation *op) {
  return op && (loops(op) || isImmediate(op) || isa<graph::MapOp>(op) ||
                belongsTo<graph::Pointwise>(op));
}

static bool narrows(Operation *op) {
  auto bits = [](Value tensor) {
    return typeOf(tensor).getElementType().getIntOrFloatBitWidth();
  };
  auto cast = dyn_cast<graph::CastOp>(op);
  return cast && bits(cast) < bits(op->getOperand(0));
}

static bool holdsBytes(Operation *op) {
  return typeOf(op->getResult(0)).getElementType().isInteger(8);
}

namespace {
class Group {
public:
  Group(Operation *root, const Device &device) : device(device) { add(root); }

  /// Takes in all producers that can join, or stops at the first that loops.
  void grow(bool stopAtAnchor = false);

  /// Whether other ops have joined a heavy one.
  bool isFused() const {
    return belongsTo<graph::Heavy>(anchor) && members.size() > 1;
  }

  /// Moves the members into a `plan.group`, and returns it.
  plan::GroupOp build();

private:
  struct LaterFirst {
    bool operator()(Operation *a, Operation *b) const {
      return b->isBeforeInBlock(a);
    }
  };

  void add(Operation *op);
  bool canJoin(Operation *op) const;
  bool computesOperands(Operation *member) const;
  bool passesBytes() const { return llvm::any_of(members, holdsBytes); }
  bool feedsAnchor(Operation *op) const {
    return llvm::any_of(op->getUsers(), [&](Operation *user) {
      return user == anchor || prologue.contains(user);
    });
  }

  const Device &device;
  /// The latest first. Their users are looked up by address: to compare the
  /// place of a new group would have the whole block numbered again.
  SetVector<Operation *> members;
  std::set<Operation *, LaterFirst> candidates;
  SmallPtrSet<Operation *, 8> prologue;
  Operation *anchor = nullptr;
};
} // namespace

/// Whether a member can have its operands computed in place of being loaded.
bool Group::computesOperands(Operation *member) const {
  if (const Strategy *strategy = device.strategyOf(member))
    return strategy->takesPrologue();
  // A map may read an element many times.
  return !isa<graph::MapOp>(member) && !belongsTo<graph::Serial>(member);
}

void Group::add(Operation *op) {
  members.insert(op);
  if (anchor && feedsAnchor(op))
    prologue.insert(op);
  if (loops(op))
    anchor = op;
  for (Value operand : op->getOperands())
    if (Operation *producer = operand.getDefiningOp();
        computes(producer) && !isImmediate(producer) &&
        producer->getBlock() == op->getBlock())
      candidates.insert(producer);
}

bool Group::canJoin(Operation *op) const {
  for (Operation *user : op->getUsers())
    if (user->getBlock() != op->getBlock() || !members.contains(user) ||
        !computesOperands(user) || plan::deviceOf(user) != plan::deviceOf(op))
      return false;
  if (loops(op))
    return !anchor && !belongsTo<graph::Serial>(op);
  if (!anchor || !(feedsAnchor(op) || narrows(op)))
    return true;
  // As an epilogue of the kernel before, it is done once and in registers, and
  // what that kernel stores is the smaller tensor.
  Group earlier(op, device);
  earlier.grow(/*stopAtAnchor=*/true);
  return !earlier.anchor || (!holdsBytes(op) && earlier.passesBytes());
}

void Group::grow(bool stopAtAnchor) {
  // Latest first, so that each op is judged after all of its users.
  while (!candidates.empty() && members.size() < device.maxFusedOps() &&
         !(stopAtAnchor && anchor))
    if (Operation *op = candidates.extract(candidates.begin()).value();
        canJoin(op))
      add(op);
}

plan::GroupOp Group::build() {
  ArrayRef<Operation *> ops = members.getArrayRef();
  Operation *root = ops.front();
  OpBuilder b(root);
  Location location = b.getFusedLoc(llvm::map_to_vector(
      llvm::reverse(ops), [](Operation *op) { return op->getLoc(); }));
  auto group = plan::GroupOp::create(b, location, root->getResult(0).getType(),
                                     ValueRange(), DenseI64ArrayAttr());
  plan::setDevice(group, plan::deviceOf(root));
  Block *body = b.createBlock(&group.getBody());
  auto pass = [&](Value input) {
    group.getInputsMutable().append(input);
    return body->addArgument(input.getType(), location);
  };

  // Each operand of a tuned op is an argument of its own, with its own layout.
  DenseMap<Value, Value> inside;
  for (Operation *op : llvm::reverse(ops)) {
    bool loadsOperands = belongsTo<graph::Heavy>(op) && !computesOperands(op);
    SmallVector<Value> operands;
    for (Value operand : op->getOperands()) {
      Operation *producer = operand.getDefiningOp();
      if (!loadsOperands && !inside.contains(operand))
        inside[operand] = isImmediate(producer)
                              ? b.clone(*producer)->getResult(0)
                              : Value(pass(operand));
      operands.push_back(loadsOperands ? pass(operand) : inside[operand]);
    }
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    inside[op->getResult(0)] = copy->getResult(0);
  }
  plan::YieldOp::create(b, location, inside[root->getResult(0)]);

  root->replaceAllUsesWith(group);
  for (Operation *op : ops)
    op->erase();
  return group;
}

namespace {
struct GroupKernels : impl::GroupKernelsBase<GroupKernels> {
  GroupKernels(const Devices &devices, GroupKernelsOptions options,
               Trace *trace)
      : GroupKernelsBase(options), devices(devices), trace(trace) {}

  void groupBlock(Block &block, Trace::RuleRun &record) {
    for (Operation *next = block.getTerminator(); next->getPrevNode();) {
      Operation *op = next->getPrevNode();
      if (isOpTriviallyDead(op)) {
        op->erase();
      } else if (computes(op)) {
        Group group(op, devices.of(op));
        if (fuse)
          group.grow();
        record.matches += group.isFused();
        if (fuse && belongsTo<graph::Heavy>(op) && !op->hasOneUse() &&
            !group.isFused())
          record.refuse(op->getLoc(),
                        "its result has several users, and must be stored");
        next = group.build();
      } else {
        for (Region &branch : op->getRegions())
          groupBlock(branch.front(), record);
        next = op;
      }
    }
  }

  void runOnOperation() override {
    Trace::RuleRun record{epilogueRule.str(), fuse ? "" : "disabled"};
    for (auto model : getOperation().getOps<func::FuncOp>())
      groupBlock(model.front(), record);
    if (trace)
      trace->add(std::move(record));
  }

  const Devices &devices;
  Trace *trace;
};
} // namespace

std::unique_ptr<Pass> createGroupKernels(const Devices &devices,
                                         GroupKernelsOptions options,
                                         Trace *trace) {
  return std::make_unique<GroupKernels>(devices, options, trace);
}

} // namespace onnxc
