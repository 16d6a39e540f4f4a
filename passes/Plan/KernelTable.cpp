#include "passes/Plan/KernelTable.h"

#include "passes/RegionHash.h"
#include "llvm/ADT/StringExtras.h"

#include <map>

namespace onnxc {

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

static void replaceSizes(plan::KernelOp kernel,
                         function_ref<Size(const Size &)> replace) {
  MLIRContext *context = kernel.getContext();
  auto each = [&](ArrayRef<Size> sizes) -> Shape {
    return llvm::map_to_vector(sizes, replace);
  };
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](TensorType type) {
    return TensorType::get(each(type.getShape()), type.getElementType());
  });
  replacer.addReplacement([&](graph::SizeAttr size) {
    return graph::SizeAttr::get(context, replace(size.getValue()));
  });
  replacer.addReplacement([&](graph::SizesAttr sizes) {
    return graph::SizesAttr::get(context, each(sizes.getValue()));
  });
  replacer.addReplacement([&](plan::LayoutAttr layout) {
    return plan::LayoutAttr::get(context, each(layout.getStrides()),
                                 layout.getPanels(), layout.getStored());
  });
  replacer.recursivelyReplaceElementsIn(kernel, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

/// Each size that depends on data has a symbol of its own, so no two kernels on
/// such sizes would be equal. A kernel therefore speaks of parameters instead,
/// which are assigned before each launch. They have the order and the bounds of
/// the symbols, so the same can be proved of them.
static void parameterize(ImplicitLocOpBuilder &b, plan::KernelOp kernel) {
  auto whole = [](const Size::Atom &symbol, StringRef name) {
    return Size::symbol(name, static_cast<int64_t>(symbol.bounds.lo),
                        static_cast<int64_t>(symbol.bounds.hi));
  };
  std::map<std::string, Size> symbols;
  replaceSizes(kernel, [&](const Size &size) {
    forEachSymbol(size, [&](const Size::Atom &symbol) {
      if (symbol.name.starts_with(runTimeMark))
        symbols[symbol.name] = whole(symbol, symbol.name);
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
        whole(*symbol.asSymbol(), formatv("{0}p{1}_{2:F0}_{3:F0}", runTimeMark,
                                          position, 0 - lo, hi)
                                      .str());
    graph::AssignOp::create(b, parameter, std::exchange(symbol, parameter));
  }
  replaceSizes(kernel, [&](const Size &size) {
    return size.substitute([&](const Size::Atom &symbol) {
      auto parameter = symbols.find(symbol.name);
      return parameter == symbols.end() ? whole(symbol, symbol.name)
                                        : parameter->second;
    });
  });
}

plan::KernelOp KernelTable::intern(ImplicitLocOpBuilder &b,
                                   plan::KernelOp kernel) {
  parameterize(b, kernel);
  SmallVector<plan::KernelOp> &alike = kernels[{
      kernel.getLayouts(), plan::isOnGpu(kernel), hashOf(kernel.getBody())}];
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
