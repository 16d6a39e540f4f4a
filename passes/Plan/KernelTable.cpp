#include "passes/Plan/KernelTable.h"

#include "dialects/Plan/KernelSizes.h"
#include "dialects/Plan/LaunchNodes.h"
#include "dialects/Plan/State.h"
#include "lib/Support/Error.h"
#include "lib/Support/Symbols.h"
#include "passes/RegionHash.h"
#include "llvm/ADT/StringExtras.h"

namespace onnxc {

/// `matmul_tiles_6x4`, or for a kernel with no strategy its last op: `add`.
static std::string describe(plan::KernelOp kernel) {
  Operation *anchor = plan::findAnchor(kernel.getBody());
  if (plan::StrategyAttr strategy = plan::strategyOf(anchor)) {
    std::string name = llvm::join(llvm::split(strategy.getLabel(), '.'), "_");
    for (auto [index, value] :
         llvm::enumerate(strategy.getVariants().planned.values()))
      name += (index ? "x" : "_") + std::to_string(value);
    return name;
  }
  Operation *last = anchor ? anchor : kernel.getYielded().getDefiningOp();
  return last ? last->getName().stripDialect().str() : "copy";
}

/// A model with few dimensions has them all in its kernels. One with a
/// dimension for each layer would have no two kernels equal, so only the first
/// stay.
KernelTable::KernelTable(func::FuncOp model, const Device &device)
    : canAssignBetweenLaunches(!device.replaysLaunches()) {
  constexpr size_t maxDimsToKeepAll = 8, keptDims = 4;
  Shape sizes;
  for (Value input : model.getArguments())
    llvm::append_range(sizes, shapeOf(input));
  for (plan::StateAttr state : plan::statesOf(model))
    llvm::append_range(sizes, state.getBefore());
  Shape dims = symbolsIn(sizes);
  if (dims.size() > maxDimsToKeepAll && canAssignBetweenLaunches)
    dims.truncate(keptDims);
  for (const Size &dim : dims)
    commonDims.insert(dim.asSymbol()->name);
}

/// Whether an atom is a broadcast of which a kernel needs only the value. It
/// can have a fast path for a broadcast of a few symbols: see `unbroadcast`.
static bool isOpaqueBroadcast(const Size::Atom &atom) {
  constexpr int64_t mostForFastPath = 7; // Four symbols and three broadcasts.
  return atom.kind == Size::Atom::Kind::Broadcast &&
         atom.length > mostForFastPath && atom.bounds.lo >= -maxElements &&
         atom.bounds.hi <= maxElements;
}

namespace {
/// Replaces atoms by parameters, which are numbered as they first occur, and
/// assigned where the builder is. Each has the bounds of its atom.
class Parameters {
public:
  Parameters(ImplicitLocOpBuilder &b,
             function_ref<bool(const Size::Atom &)> isReplaced)
      : b(b), isReplaced(isReplaced) {}

  Size replaceIn(const Size &size);

private:
  bool changes(const Size &size) const;
  Size replace(const Size::Atom &atom);
  Size parameterFor(const Size &value);

  ImplicitLocOpBuilder &b;
  function_ref<bool(const Size::Atom &)> isReplaced;
  Shape values, parameters;
};
} // namespace

bool Parameters::changes(const Size &size) const {
  for (const Size::Term &term : size.terms())
    for (const Size::AtomRef &atom : term.factors)
      if (isReplaced(*atom) || changes(atom->lhs) || changes(atom->rhs))
        return true;
  return false;
}

Size Parameters::replaceIn(const Size &size) {
  if (!changes(size))
    return size;
  Size sum = size.constantTerm();
  for (const Size::Term &term : size.terms()) {
    Size value = term.coefficient;
    for (const Size::AtomRef &atom : term.factors)
      value *= replace(*atom);
    sum += value;
  }
  return sum;
}

Size Parameters::replace(const Size::Atom &atom) {
  if (isReplaced(atom))
    return parameterFor(toSize(atom));
  if (atom.kind == Size::Atom::Kind::Symbol)
    return toSize(atom);
  // In this order, whichever the compiler would choose for arguments.
  Size lhs = replaceIn(atom.lhs), rhs = replaceIn(atom.rhs);
  return apply(atom.kind, lhs, rhs);
}

Size Parameters::parameterFor(const Size &value) {
  if (const Size *known = llvm::find(values, value); known != values.end())
    return parameters[known - values.begin()];
  // Symbols of one name are taken to have the same bounds.
  auto lo = static_cast<int64_t>(value.bounds().lo),
       hi = static_cast<int64_t>(value.bounds().hi);
  std::string name =
      formatv("{0}p{1}_{2}_{3}", runTimeMark, values.size(), -lo, hi);
  values.push_back(value);
  parameters.push_back(Size::symbol(name, lo, hi));
  graph::AssignOp::create(b, parameters.back(), value);
  return parameters.back();
}

/// Most symbols and long formulas occur in few kernels, which would then all
/// differ. A kernel therefore has parameters in their place.
void KernelTable::parameterizeSizes(ImplicitLocOpBuilder &b,
                                    plan::KernelOp kernel) const {
  // A product's tiles and workspace follow the typical values of its formulas.
  Operation *anchor = plan::findAnchor(kernel.getBody());
  bool keepsFormulas =
      !canAssignBetweenLaunches ||
      (belongsTo<graph::Heavy>(anchor) && !isa<graph::PoolOp>(anchor));
  auto isReplaced = [&](const Size::Atom &atom) {
    if (atom.kind == Size::Atom::Kind::Symbol)
      return !commonDims.contains(atom.name);
    return !keepsFormulas && isOpaqueBroadcast(atom);
  };
  Parameters parameters(b, isReplaced);
  // The order of the axes does not depend on names, as that of terms does.
  for (Value operand : kernel.getBody().getArguments())
    for (const Size &size : shapeOf(operand))
      parameters.replaceIn(size);
  plan::replaceSizes(
      kernel, [&](const Size &size) { return parameters.replaceIn(size); });
}

/// Kernels would differ in the nodes that their index checks name in a failure.
static void parameterizeNodes(plan::KernelOp kernel, Location launch) {
  std::optional<SmallVector<StringRef>> nodes;
  kernel.walk([&](graph::CheckedIndexOp check) {
    if (!nodes)
      nodes = nodeNames(launch);
    if (auto *node = llvm::find(*nodes, check.getNode()); node != nodes->end())
      check.setNode(plan::referToLaunchNode(node - nodes->begin()));
  });
}

plan::KernelOp KernelTable::intern(ImplicitLocOpBuilder &b,
                                   plan::KernelOp kernel) {
  parameterizeSizes(b, kernel);
  // An accelerator's failure is seen only after later launches have started.
  if (plan::deviceOf(kernel) == plan::host)
    parameterizeNodes(kernel, b.getLoc());
  SmallVector<plan::KernelOp> &alike = kernels[{
      kernel.getLayouts(), plan::deviceOf(kernel), hashOf(kernel.getBody())}];
  for (plan::KernelOp other : alike)
    if (OperationEquivalence::isRegionEquivalentTo(
            &other.getBody(), &kernel.getBody(),
            OperationEquivalence::IgnoreLocations)) {
      kernel.erase();
      return other;
    }
  kernel.setName(formatv("k{0}_{1}", count++, describe(kernel)).str());
  return alike.emplace_back(kernel);
}

} // namespace onnxc
