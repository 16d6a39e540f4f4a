#include "dialects/Plan/Lifetimes.h"

namespace onnxc {

/// An op between two launches counts as part of the later one. So a buffer that
/// it reads outlives the earlier launch, and a buffer that it prepares is not
/// shared with that launch.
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
  // What is used both inside a loop and outside lives through all its
  // iterations.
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
