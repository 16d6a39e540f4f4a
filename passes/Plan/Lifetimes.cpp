#include "passes/Plan/Lifetimes.h"

namespace onnxc {

/// So that sums of very many cannot overflow.
static int64_t capped(double bytes) {
  return static_cast<int64_t>(std::clamp(bytes, 0.0, 0x1p46));
}

static bool hasBound(const Size::Atom &symbol) {
  return symbol.bounds.hi < maxDimension;
}

bool isBounded(const Size &size) {
  bool all = true;
  forEachSymbol(size,
                [&](const Size::Atom &symbol) { all &= hasBound(symbol); });
  return all;
}

int64_t budgetedBytes(const Size &size) {
  auto narrowed = [](const Size::Atom &symbol) {
    auto lo = static_cast<int64_t>(symbol.bounds.lo),
         hi = static_cast<int64_t>(symbol.bounds.hi);
    return hasBound(symbol) ? Size::symbol(symbol.name, lo, hi)
                            : std::max<int64_t>(lo, 1);
  };
  return capped(size.substitute(narrowed).bounds().hi);
}

int64_t expectedBytes(const Size &size) {
  return isBounded(size) ? budgetedBytes(size)
                         : capped(static_cast<double>(size.typical()));
}

/// An op between two steps counts with the next, so what it reads outlives the
/// last, and what it readies is not shared with that.
Lifetimes::Lifetimes(func::FuncOp model) {
  int64_t next = 0;
  model.walk([&](Operation *op, const WalkStage &stage) {
    Span &span = spans[op];
    if (stage.isBeforeAllRegions())
      span.first = next;
    next += plan::isLaunch(op);
    // A branch is done with its condition once it has begun.
    span.last =
        isa<plan::BranchOp>(op) ? span.first : std::max(span.first, next - 1);
  });
}

Lifetimes::Span Lifetimes::of(plan::AllocOp buffer) const {
  auto users = llvm::make_filter_range(buffer->getUsers(), [](Operation *user) {
    return !isa<plan::AllocOp, plan::WorkspaceOp>(user);
  });
  Span life;
  auto cover = [&](Operation *op) {
    life = {std::min(life.first, spans.lookup(op).first),
            std::max(life.last, spans.lookup(op).last)};
  };
  llvm::for_each(users, cover);
  // What is used both inside a loop and outside lives through all its trips.
  DenseSet<Operation *> loops;
  for (Operation *user : users)
    for (auto loop = user->getParentOfType<plan::LoopOp>();
         loop && loops.insert(loop).second;
         loop = loop->getParentOfType<plan::LoopOp>())
      if (llvm::any_of(users, [&](Operation *other) {
            return !loop->isProperAncestor(other);
          }))
        cover(loop);
  return life;
}

} // namespace onnxc
