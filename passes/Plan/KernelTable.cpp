#include "passes/Plan/KernelTable.h"

#include "dialects/Plan/KernelSizes.h"
#include "lib/Support/Symbols.h"
#include "passes/RegionHash.h"
#include "llvm/ADT/StringExtras.h"

#include <map>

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
KernelTable::KernelTable(func::FuncOp model, const Device &device) {
  constexpr size_t few = 8, first = 4;
  Shape sizes;
  for (Value input : model.getArguments())
    llvm::append_range(sizes, shapeOf(input));
  Shape dims = symbolsIn(sizes);
  // The host assigns the others between launches, which a replay cannot do.
  if (dims.size() > few && !device.replaysLaunches())
    dims.truncate(first);
  for (const Size &dim : dims)
    commonDims.insert(dim.asSymbol()->name);
}

/// Most symbols occur in few kernels, which would then all differ. A kernel
/// therefore speaks of parameters instead, which are assigned before each
/// launch. They have the order and the bounds of the symbols, so the same can
/// be proved of them.
void KernelTable::parameterize(ImplicitLocOpBuilder &b,
                               plan::KernelOp kernel) const {
  std::map<std::string, Size> symbols;
  plan::replaceSizes(kernel, [&](const Size &size) {
    forEachSymbol(size, [&](const Size::Atom &symbol) {
      if (!commonDims.contains(symbol.name))
        symbols[symbol.name] = toSize(symbol);
    });
    return size;
  });
  if (symbols.empty())
    return;

  for (auto [position, symbol] :
       llvm::enumerate(llvm::make_second_range(symbols))) {
    // Symbols of one name are taken to have the same bounds.
    auto [lo, hi] = symbol.bounds();
    Size parameter =
        toSize(*symbol.asSymbol(), formatv("{0}p{1}_{2:F0}_{3:F0}", runTimeMark,
                                           position, 0 - lo, hi)
                                       .str());
    graph::AssignOp::create(b, parameter, std::exchange(symbol, parameter));
  }
  plan::replaceSizes(kernel, [&](const Size &size) {
    return size.substitute([&](const Size::Atom &symbol) {
      auto parameter = symbols.find(symbol.name);
      return parameter == symbols.end() ? toSize(symbol) : parameter->second;
    });
  });
}

plan::KernelOp KernelTable::intern(ImplicitLocOpBuilder &b,
                                   plan::KernelOp kernel) {
  parameterize(b, kernel);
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
