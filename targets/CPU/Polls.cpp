#include "targets/CPU/Polls.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"

#include <cmath>

namespace onnxc::cpu {

constexpr StringLiteral pollPlaceholder = "onnxc.poll";

/// A bound on `to - from`, which may be infinite. It knows the forms that
/// generators give to a piece of a longer run, such as `min(from + 256, end)`.
static double longestSpan(Value from, Value to) {
  std::optional<int64_t> first = getConstantIntValue(from),
                         last = getConstantIntValue(to);
  if (first && last)
    return static_cast<double>(*last) - static_cast<double>(*first);
  if (auto least = to.getDefiningOp<arith::MinSIOp>())
    return std::min(longestSpan(from, least.getLhs()),
                    longestSpan(from, least.getRhs()));
  if (auto sum = to.getDefiningOp<arith::AddIOp>(); sum && sum.getLhs() == from)
    if (std::optional<int64_t> length = getConstantIntValue(sum.getRhs()))
      return static_cast<double>(*length);
  if (auto whole = to.getDefiningOp<arith::SubIOp>();
      whole && whole.getRhs().getDefiningOp<arith::RemUIOp>())
    return longestSpan(from, whole.getLhs());
  return HUGE_VAL;
}

namespace {

/// Each `visit` adds the polls that an op needs, and returns the most ops that
/// it runs. That is infinite for a loop that polls.
class PollInserter {
public:
  PollInserter(KernelModule &module, LLVM::LLVMFuncOp kernel)
      : module(module), context(kernel.getArgument(0)),
        b(kernel.getLoc(), kernel.getContext()) {}

  double visitRegions(Operation *op) {
    double ops = 1;
    for (Region &region : op->getRegions())
      for (Block &block : region)
        for (Operation &inner : llvm::make_early_inc_range(block))
          ops += visit(&inner);
    return ops;
  }

private:
  double visit(Operation *op);
  void pollAtStartOf(Block *block) {
    b.setInsertionPointToStart(block);
    LLVM::CallOp::create(b, module.declare(pollPlaceholder, "p"), context);
  }
  Block *stripMine(scf::ForOp loop, int64_t length);

  KernelModule &module;
  Value context;
  ImplicitLocOpBuilder b;
};

} // namespace

double PollInserter::visit(Operation *op) {
  double body = visitRegions(op);
  if (auto repeat = dyn_cast<scf::WhileOp>(op)) {
    pollAtStartOf(repeat.getBeforeBody());
    return HUGE_VAL;
  }
  auto loop = dyn_cast<scf::ForOp>(op);
  if (!loop)
    return body;
  int64_t step = getConstantIntValue(loop.getStep()).value_or(1);
  double span = longestSpan(loop.getLowerBound(), loop.getUpperBound());
  double ops = std::max(span / static_cast<double>(step), 1.0) * body;
  if (ops <= opsBetweenPolls)
    return ops;
  // Beside a body of a thousand ops, a poll in each trip costs nothing.
  constexpr double heavyBody = 1 << 10;
  pollAtStartOf(
      body >= heavyBody
          ? loop.getBody()
          : stripMine(loop, static_cast<int64_t>(opsBetweenPolls / body)));
  return HUGE_VAL;
}

/// Wraps the loop in another, each trip of which does so many of its own.
/// Returns the body of that.
Block *PollInserter::stripMine(scf::ForOp loop, int64_t length) {
  b.setInsertionPoint(loop);
  Value end = loop.getUpperBound(),
        stride = b.createOrFold<arith::MulIOp>(
            loop.getStep(),
            arith::ConstantOp::create(b, b.getI64IntegerAttr(length)));
  auto outer = scf::ForOp::create(
      b, loop.getLowerBound(), end, stride, loop.getInitArgs(),
      [](OpBuilder &, Location, Value, ValueRange) {});
  loop->replaceAllUsesWith(outer);
  b.setInsertionPointToEnd(outer.getBody());
  Value from = outer.getInductionVar();
  loop.setLowerBound(from);
  loop.setUpperBound(
      arith::MinSIOp::create(b, arith::AddIOp::create(b, from, stride), end));
  loop.getInitArgsMutable().assign(outer.getRegionIterArgs());
  loop->moveBefore(scf::YieldOp::create(b, loop.getResults()));
  return outer.getBody();
}

void insertPolls(KernelModule &module, LLVM::LLVMFuncOp kernel) {
  PollInserter(module, kernel).visitRegions(kernel);
}

void expandPolls(llvm::Module &module, uint64_t statusOffset) {
  llvm::Function *placeholder = module.getFunction(pollPlaceholder);
  if (!placeholder)
    return;
  llvm::MDNode *rarely =
      llvm::MDBuilder(module.getContext()).createUnlikelyBranchWeights();
  while (!placeholder->use_empty()) {
    auto *call = cast<llvm::CallInst>(placeholder->user_back());
    llvm::IRBuilder<> b(call);
    llvm::LoadInst *status =
        b.CreateLoad(b.getInt32Ty(),
                     b.CreateConstGEP1_64(b.getInt8Ty(), call->getArgOperand(0),
                                          statusOffset));
    status->setAtomic(llvm::AtomicOrdering::Monotonic);
    llvm::ReplaceInstWithInst(
        llvm::SplitBlockAndInsertIfThen(b.CreateIsNotNull(status),
                                        call->getIterator(),
                                        /*Unreachable=*/true, rarely),
        llvm::ReturnInst::Create(module.getContext()));
    call->eraseFromParent();
  }
  placeholder->eraseFromParent();
}

} // namespace onnxc::cpu
