// A result that overlaps its input cannot be moved without it, so a chain of
// them becomes one buffer, which lives as long as they all do.

#include "dialects/Plan/Lifetimes.h"
#include "lib/Support/ElementType.h"
#include "passes/Passes.h"
#include "passes/Strategy.h"
#include "llvm/ADT/MapVector.h"

namespace onnxc {

#define GEN_PASS_DEF_OVERLAPBUFFERS
#include "passes/Passes.h.inc"

namespace {
/// A launch whose output may start `lead` elements before its input.
struct Overlap {
  plan::KernelOp kernel;
  plan::AllocOp input, output;
  int64_t step, lead;
};

/// Where a launch has an image, in the elements of its buffer.
struct Image {
  SmallVector<int64_t> shape, strides;
  int64_t offset;
};

/// The buffers that would be merged into one.
struct SharedBuffer {
  /// With the place of each, which may be negative.
  llvm::MapVector<plan::AllocOp, int64_t> members;
  Lifetimes::Span life;
  int64_t from, to, elementBytes;
};
} // namespace

static std::optional<Image> imageAt(plan::LaunchOp launch,
                                    plan::KernelOp kernel, unsigned position) {
  plan::LayoutAttr layout = kernel.getLayout(position);
  auto shape = asStatic(shapeOf(kernel.getTensor(position))),
       strides = asStatic(layout.getStrides());
  std::optional<int64_t> offset = launch.getOffsets()[position].asStatic();
  if (!shape || !strides || !offset || layout.getPanels() ||
      llvm::any_of(*strides, [](int64_t stride) { return stride < 0; }))
    return std::nullopt;
  return Image{*shape, *strides, *offset};
}

/// How far the result must start before the input, so that no store reaches
/// what a window has yet to read.
static int64_t leadOf(graph::ConvOp conv, const Image &input,
                      const Image &result, int64_t pixelsInFlight) {
  int64_t rank = std::ssize(result.shape), pixels = result.shape[0];
  for (int64_t side : ArrayRef(result.shape).drop_front(2))
    pixels *= side;
  // The end of a pixel of the result, and the start of its window.
  auto placesOf = [&](int64_t pixel) {
    int64_t end = result.offset + (result.shape[1] - 1) * result.strides[1] + 1,
            start = input.offset;
    for (int64_t axis = rank - 1; axis >= 2; pixel /= result.shape[axis--]) {
      int64_t index = pixel % result.shape[axis];
      end += index * result.strides[axis];
      start += std::max<int64_t>(index * conv.getStrides()[axis - 2] -
                                     conv.getPads()[axis - 2].constantTerm(),
                                 0) *
               input.strides[axis];
    }
    return std::pair(end + pixel * result.strides[0],
                     start + pixel * input.strides[0]);
  };
  int64_t lead = 0, firstNeeded = INT64_MAX;
  for (int64_t oldest = pixels - 1; oldest > -pixelsInFlight; --oldest) {
    if (oldest >= 0)
      firstNeeded = std::min(firstNeeded, placesOf(oldest).second);
    if (int64_t stored = oldest + pixelsInFlight - 1; stored < pixels)
      lead = std::max(lead, placesOf(stored).first - firstNeeded);
  }
  constexpr int64_t alignment = 16;
  return llvm::divideCeilSigned(lead, alignment) * alignment;
}

static bool canBeMoved(plan::AllocOp buffer) {
  constexpr int64_t mostElements = 1 << 24;
  Size elements = plan::tensorIn(buffer).getNumElements();
  return elements.isStatic() && provedAtMost(elements, mostElements) &&
         !buffer.getPort() && !buffer.getParts() &&
         llvm::all_of(buffer->getUsers(), [&](Operation *user) {
           return isa<plan::LaunchOp>(user) &&
                  user->getBlock() == buffer->getBlock();
         });
}

static std::optional<Overlap> overlapOf(plan::LaunchOp launch,
                                        plan::KernelOp kernel,
                                        const Lifetimes &lifetimes,
                                        const Target &target) {
  auto conv =
      dyn_cast_or_null<graph::ConvOp>(plan::findAnchor(kernel.getBody()));
  const Strategy *strategy = target.strategyOf(conv);
  std::optional<int64_t> inFlight = strategy && !target.fastPathOf(conv)
                                        ? strategy->pixelsInFlight(conv)
                                        : std::nullopt;
  if (!inFlight || !asStatic(conv.getPads()))
    return std::nullopt;
  unsigned position = cast<BlockArgument>(conv.getInput()).getArgNumber();
  auto input = launch.getInputs()[position].getDefiningOp<plan::AllocOp>(),
       output = launch.getOutput().getDefiningOp<plan::AllocOp>();
  auto read = imageAt(launch, kernel, position),
       written = imageAt(launch, kernel, launch.getInputs().size());
  int64_t step = lifetimes.stepOf(launch);
  if (!input || !output || !read || !written || !canBeMoved(input) ||
      !canBeMoved(output) || lifetimes.of(input).last != step ||
      lifetimes.of(output).first != step ||
      llvm::count(launch.getBuffers(), input.getResult()) != 1 ||
      input.getType().getElementType() != output.getType().getElementType())
    return std::nullopt;
  return Overlap{kernel, input, output, step,
                 leadOf(conv, *read, *written, *inFlight)};
}

/// All buffers of the model, with these overlaps applied.
static std::vector<SharedBuffer> shareBuffers(func::FuncOp model,
                                              const Lifetimes &lifetimes,
                                              ArrayRef<Overlap> overlaps) {
  DenseMap<Operation *, const Overlap *> next;
  DenseSet<Operation *> followers;
  for (const Overlap &overlap : overlaps) {
    next[overlap.input] = &overlap;
    followers.insert(overlap.output);
  }
  std::vector<SharedBuffer> all;
  for (auto first : model.getOps<plan::AllocOp>()) {
    if (followers.contains(first))
      continue;
    SharedBuffer shared{{},
                        lifetimes.of(first),
                        0,
                        0,
                        byteWidth(first.getType().getElementType())};
    int64_t place = 0;
    for (plan::AllocOp member = first;;) {
      shared.members[member] = shared.from = place;
      shared.to = std::max(
          shared.to, place + plan::tensorIn(member).getNumElements().typical());
      shared.life.last = lifetimes.of(member).last;
      const Overlap *overlap = next.lookup(member);
      if (!overlap)
        break;
      member = overlap->output;
      place -= overlap->lead;
    }
    all.push_back(std::move(shared));
  }
  return all;
}

static std::vector<int64_t> bytesAtEachStep(ArrayRef<SharedBuffer> buffers) {
  std::vector<int64_t> bytes(1);
  for (const SharedBuffer &buffer : buffers) {
    bytes.resize(std::max<int64_t>(std::ssize(bytes), buffer.life.last + 1));
    for (int64_t step = buffer.life.first; step <= buffer.life.last; ++step)
      bytes[step] += (buffer.to - buffer.from) * buffer.elementBytes;
  }
  return bytes;
}

/// Takes on the fullest step in turn, and keeps as many of those overlaps as
/// give the lowest peak.
static SmallVector<Overlap> chooseOverlaps(func::FuncOp model,
                                           const Lifetimes &lifetimes,
                                           SmallVector<Overlap> candidates) {
  constexpr size_t mostOverlaps = 256;
  SmallVector<Overlap> taken;
  size_t bestCount = 0;
  for (int64_t leastPeak = INT64_MAX;;) {
    std::vector<int64_t> bytes =
        bytesAtEachStep(shareBuffers(model, lifetimes, taken));
    int64_t peak = *llvm::max_element(bytes);
    if (peak < leastPeak)
      std::tie(leastPeak, bestCount) = std::pair(peak, taken.size());
    auto *fullest = llvm::find_if(candidates, [&](const Overlap &overlap) {
      return bytes[overlap.step] == peak;
    });
    if (fullest == candidates.end() || taken.size() == mostOverlaps)
      break;
    taken.push_back(*fullest);
    candidates.erase(fullest);
  }
  taken.truncate(bestCount);
  return taken;
}

static void merge(const SharedBuffer &shared) {
  plan::AllocOp whole = shared.members.front().first;
  for (auto [member, place] : shared.members)
    for (OpOperand &use : member->getUses()) {
      auto launch = cast<plan::LaunchOp>(use.getOwner());
      Shape offsets(launch.getOffsets());
      offsets[use.getOperandNumber()] += place - shared.from;
      launch.setOffsets(offsets);
    }
  whole.getResult().setType(plan::BufferType::get(TensorType::get(
      Shape{shared.to - shared.from}, whole.getType().getElementType())));
  for (plan::AllocOp member :
       llvm::drop_begin(llvm::make_first_range(shared.members))) {
    member.replaceAllUsesWith(whole.getResult());
    member.erase();
  }
}

namespace {
struct OverlapBuffers : impl::OverlapBuffersBase<OverlapBuffers> {
  explicit OverlapBuffers(const Target &target) : target(target) {}

  void runOnOperation() override {
    SymbolTable kernels(getOperation());
    for (auto model : getOperation().getOps<func::FuncOp>()) {
      Lifetimes lifetimes(model);
      SmallVector<Overlap> overlaps;
      for (auto launch : model.getOps<plan::LaunchOp>())
        if (auto overlap = overlapOf(
                launch, kernels.lookup<plan::KernelOp>(launch.getKernel()),
                lifetimes, target))
          overlaps.push_back(*overlap);
      overlaps = chooseOverlaps(model, lifetimes, overlaps);
      for (Overlap &overlap : overlaps)
        overlap.kernel.setSequential(true);
      for (const SharedBuffer &shared :
           shareBuffers(model, lifetimes, overlaps))
        if (shared.members.size() > 1)
          merge(shared);
    }
  }

  const Target &target;
};
} // namespace

std::unique_ptr<Pass> createOverlapBuffers(const Target &target) {
  return std::make_unique<OverlapBuffers>(target);
}

} // namespace onnxc
