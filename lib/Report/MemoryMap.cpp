#include "lib/Report/MemoryMap.h"
#include "dialects/Plan/Signature.h"
#include "lib/Config/JsonFile.h"
#include "lib/Support/ElementType.h"
#include "lib/Support/Error.h"
#include "lib/Support/Symbols.h"
#include "lib/Support/WeightBlocks.h"

namespace onnxc {

static std::string lastNodeOf(Operation *op) {
  SmallVector<StringRef> nodes = nodeNames(op->getLoc());
  return nodes.empty() ? "" : nodes.back().str();
}

/// At least what `settle` in lib/Runtime/Context.c allocates for one thread.
static int64_t contextBytesOf(func::FuncOp model) {
  constexpr int64_t fixedPart = 1536, word = 8;
  // lib/Runtime/Gpu/Gpu.c has as much again, and a handle for each kernel.
  int64_t words = 0, copies = plan::deviceOf(model) ? 2 : 1;
  for (Value port : model.getArguments())
    words += 1 + plan::tensorIn(port).getRank();
  plan::Signature signature(model);
  int64_t states = std::ssize(signature.states),
          dims = std::ssize(signature.dims),
          ports = model.getNumArguments() + states, symbols = dims;
  words += states > 0 ? dims + states : 0;
  model.walk([&](Operation *op) {
    words += isa<plan::AllocOp>(op)
                 ? 2
                 : isa<plan::BindOp, graph::AssignOp, plan::LoopOp,
                       plan::PieceOp, plan::WorkspaceOp>(op) +
                       (copies - 1) * isa<plan::LaunchOp>(op);
    symbols += plan::symbolDefinedBy(op).has_value();
  });
  // Each sequence has its sizes, and its part of a run.
  constexpr int64_t wordsOfStructs = 10;
  int64_t sequences = signature.maxSequences();
  words += sequences * (wordsOfStructs + dims + states +
                        (sequences > 1 ? symbols + ports : 0));
  return llvm::alignTo(copies * (fixedPart + word * words),
                       plan::bufferAlignment);
}

/// At least what lib/Runtime/DerivedInputs.c and Generate.c take.
static int64_t generationBytesOf(const plan::Signature &signature) {
  auto forOne = [&](const Size &size) {
    return budgetedBytes(signature.batch ? withValue(size, *signature.batch, 1)
                                         : size);
  };
  int64_t sequences = signature.maxSequences(), bytes = 0;
  for (const plan::Port &input : signature.inputs)
    if (input.role && input.role != graph::InputRole::FirstRun)
      bytes +=
          sequences * (sizeof(int64_t) * forOne(input.type.getNumElements()) +
                       plan::bufferAlignment);
  if (std::optional<size_t> position = signature.logits()) {
    TensorType logits = signature.outputs[*position].type;
    int64_t words = logits.getShape().back().constantTerm();
    bytes += std::max(forOne(logits.getNumBytes()),
                      sequences * words * byteWidth(logits.getElementType())) +
             words * sizeof(uint64_t) + plan::bufferAlignment;
  }
  return bytes;
}

/// All but its results in the arena, and its profile.
static NodeCost costOf(Operation *step, int64_t workspace,
                       plan::DeviceAttr memory, bool hasResidentWeights) {
  NodeCost cost{.estimated = workspace};
  auto call = dyn_cast<plan::CallOp>(step);
  auto launch = dyn_cast<plan::LaunchOp>(step);
  plan::WorkspaceOp own = launch ? launch.getWorkspaceOp() : nullptr;
  if (memory == plan::host && ((call && plan::usesHeap(call)) ||
                               (own && dependsOnData(own.getBytes()))))
    cost.estimated.reset();
  for (Value buffer : plan::buffersOf(step))
    if (hasResidentWeights && plan::memoryOf(buffer) == memory &&
        buffer.getDefiningOp<plan::WeightOp>())
      cost.weights.push_back({buffer.getAsOpaquePointer(),
                              budgetedBytes(plan::footprint(buffer))});
  for (Operation *op = step->getPrevNode(); op && !plan::isLaunch(op);
       op = op->getPrevNode())
    if (auto reserve = dyn_cast<plan::ReserveOp>(op);
        reserve && plan::memoryOf(reserve.getBuffer()) == memory) {
      cost.estimated.reset();
      cost.unplannedBytes +=
          budgetedBytes(plan::footprint(reserve.getBuffer()));
    }
  return cost;
}

/// A run records a launch under its last node. An entry for another of its
/// nodes, as typed or as recorded from another plan, is moved to that one.
static MemoryProfile byLastNode(const MemoryProfile &profile,
                                ArrayRef<Operation *> launches,
                                std::vector<std::string> &strays) {
  if (profile.empty())
    return {};
  std::map<std::string, std::string> lastNodes;
  for (Operation *launch : launches) {
    std::string last = lastNodeOf(launch);
    lastNodes[jsonText(last)] = last;
    for (StringRef node : nodeNames(launch->getLoc()))
      lastNodes.try_emplace(jsonText(node), last);
  }
  MemoryProfile moved;
  for (const auto &[name, bytes] : profile)
    if (auto last = lastNodes.find(name); last != lastNodes.end())
      moved[last->second] += bytes;
    else
      strays.push_back(name);
  return moved;
}

MemoryMap::MemoryMap(func::FuncOp model, const MemoryAccounting &options,
                     plan::DeviceAttr memory)
    : memory(memory), threads(isHost() ? options.threads : 1),
      contextBytes(isHost() ? contextBytesOf(model) : faultRecordBytes) {
  SmallVector<Operation *> launches = plan::launchesIn(model);
  for (Operation *launch : launches)
    steps.push_back({lastNodeOf(launch)});
  plan::Signature signature(model);
  for (const plan::Port &port :
       llvm::concat<const plan::Port>(signature.inputs, signature.outputs))
    portBytes += budgetedBytes(port.type.getNumBytes());
  state = plan::memoryOf(plan::deviceOf(model)) == memory
              ? signature.stateBytes()
              : 0;

  Lifetimes lifetimes(model);
  DenseMap<Value, int64_t> ends;
  std::vector<int64_t> growth(steps.size() + 1);
  auto above = [&](ValueRange below) {
    int64_t offset = 0;
    for (Value buffer : below)
      offset = std::max(offset, ends[buffer]);
    return offset;
  };
  for (auto alloc : model.getOps<plan::AllocOp>()) {
    if (alloc.getBlock() || plan::memoryOf(alloc) != memory)
      continue;
    Lifetimes::Span life = lifetimes.of(alloc);
    life.last = std::min<int64_t>(life.last, std::ssize(steps) - 1);
    Size bytes = plan::footprint(alloc);
    Buffer &buffer = buffers.emplace_back(
        lastNodeOf(alloc), plan::tensorIn(alloc), above(alloc.getBelow()),
        budgetedBytes(bytes), life);
    ends[alloc] = buffer.offset + buffer.bytes;
    activations = std::max(activations, ends[alloc]);
    isArenaBounded &= isBounded(bytes);
    if (life.first <= life.last) {
      growth[life.first] += buffer.bytes;
      growth[life.last + 1] -= buffer.bytes;
    }
  }
  int64_t alive = 0;
  for (auto [step, bytes] : llvm::zip(steps, growth))
    step.aliveBytes = alive += bytes;
  model.walk([&](plan::WorkspaceOp op) {
    if (plan::memoryOf(op.getLaunch().getOutput()) != memory ||
        dependsOnData(op.getBytes()))
      return;
    Step &step = steps[lifetimes.stepOf(op.getLaunch())];
    step.workspaceOffset = above(op.getBelow());
    step.workspaceBytes = budgetedBytes(op.getBytes());
    isArenaBounded &= isBounded(op.getBytes());
  });

  bool hasResidentWeights =
      !isHost() ||
      (options.countsWeights && !model->hasAttr(plan::streamsWeightsAttr));
  std::vector<NodeCost> costs;
  MemoryProfile unclaimed =
      byLastNode(options.profile, launches, strayProfileEntries);
  for (auto [index, launch, step] : llvm::enumerate(launches, steps)) {
    NodeCost &cost = costs.emplace_back(costOf(
        launch, threads * step.workspaceBytes, memory, hasResidentWeights));
    cost.step = static_cast<int64_t>(index);
    isPlannedWhole &= cost.estimated.has_value();
    if (auto recorded = unclaimed.find(step.name);
        isHost() && recorded != unclaimed.end())
      cost.profiled =
          cost.estimated.value_or(0) + std::exchange(recorded->second, 0);
  }
  for (const Buffer &buffer : buffers)
    if (buffer.life.first <= buffer.life.last)
      costs[buffer.life.first].results.push_back(
          {buffer.bytes, buffer.life.last});
  Accountant accountant;
  for (const NodeCost &cost : costs)
    accountant.propose(device(), cost);
  accountant.commit();
  account = accountant.account(device());

  int64_t allWeights = 0;
  for (auto weight : model.getOps<plan::WeightOp>()) {
    int64_t bytes = plan::footprint(weight).constantTerm();
    allWeights += bytes;
    if (plan::memoryOf(weight) == memory)
      (hasResidentWeights ? weights : otherWeights) += bytes;
  }
  if (isHost() && options.hasExternalWeights)
    contextBytes += weightsChecksBytes(allWeights);
  workspace = arenaBytes(threads) - activations + account.unplanned;
  if (isHost() && options.countsGeneration)
    generationBytes = generationBytesOf(signature);
  runtime = contextBytes + generationBytes + (threads - 1) * threadBytes;
}

TensorType MemoryMap::Buffer::typeToShow() const {
  Shape shape(type.getShape());
  for (Size &size : shape)
    if (llvm::any_of(symbolsIn(size), [](const Size &symbol) {
          return isPieceSize(*symbol.asSymbol());
        }))
      size = budgetedBytes(size);
  return TensorType::get(shape, type.getElementType());
}

SmallVector<const MemoryMap::Buffer *> MemoryMap::largestBuffers() const {
  auto sorted = llvm::to_vector(llvm::make_pointer_range(buffers));
  std::ranges::stable_sort(sorted, std::greater(), &Buffer::bytes);
  return sorted;
}

int64_t MemoryMap::arenaBytes(int64_t threadCount) const {
  int64_t bytes = activations;
  for (const Step &step : steps)
    bytes = std::max(bytes,
                     step.workspaceOffset + threadCount * step.workspaceBytes);
  return bytes;
}

} // namespace onnxc
