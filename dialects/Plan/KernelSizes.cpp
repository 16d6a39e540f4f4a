#include "dialects/Plan/KernelSizes.h"

#include "lib/Support/Symbols.h"

namespace onnxc::plan {

void replaceSizes(KernelOp kernel, function_ref<Size(const Size &)> replace) {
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
  replacer.addReplacement([&](LayoutAttr layout) {
    return LayoutAttr::get(context, each(layout.getStrides()),
                           layout.getPanels(), layout.getStored());
  });
  replacer.recursivelyReplaceElementsIn(kernel, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

/// Whether a factor is the `clamp(n - 1, 0, 1)` by which a broadcast multiplies
/// a stride: see `Strided::through`.
static bool isFlag(const Size::AtomRef &factor) {
  if (factor->kind != Size::Atom::Kind::Min || factor->rhs != 1)
    return false;
  Size unclamped = factor->lhs;
  if (ArrayRef<Size::Term> terms = factor->lhs.terms();
      terms.size() == 1 && terms[0].factors[0]->kind == Size::Atom::Kind::Max)
    unclamped = terms[0].factors[0]->lhs;
  return clamp(unclamped, 0, 1) == min(factor->lhs, 1);
}

static Size productOf(ArrayRef<Size::AtomRef> factors) {
  Size all = 1;
  for (const Size::AtomRef &atom : factors)
    all *= atom->kind == Size::Atom::Kind::Symbol
               ? toSize(*atom)
               : apply(atom->kind, atom->lhs, atom->rhs);
  return all;
}

static Size withoutFlags(const Size &stride) {
  Size plain = stride.constantTerm();
  for (Size::Term term : stride.terms()) {
    llvm::erase_if(term.factors, isFlag);
    plain += term.coefficient * productOf(term.factors);
  }
  return plain;
}

static Size distance(const Size &a, const Size &b) { return max(a - b, b - a); }

std::optional<Unbroadcast> unbroadcast(KernelOp kernel) {
  constexpr size_t maxOperands = 4;
  SmallVector<Attribute> layouts(kernel.getLayouts().getValue());
  Size mismatch;
  bool hasFlags = false, gathers = false;
  // Symbols, and the extent that each is taken to equal.
  SmallVector<std::pair<Size, Size>> agreed;
  for (auto [layout, operand] :
       llvm::zip(layouts, kernel.getBody().getArguments())) {
    auto given = cast<LayoutAttr>(layout);
    Shape strides(given.getStrides());
    for (auto [stride, extent] : llvm::zip(strides, shapeOf(operand))) {
      if (llvm::none_of(stride.terms(), [](const Size::Term &term) {
            return llvm::any_of(term.factors, isFlag);
          }))
        continue;
      Size plain = withoutFlags(stride);
      // Along an axis of one element, any stride will do.
      mismatch += min(distance(stride, plain), max(extent - 1, 0));
      stride = plain;
      hasFlags = true;
      gathers |= plain == 1;
      if (Shape all = broadcastOperands(extent); all.size() <= maxOperands)
        for (const Size &size : llvm::drop_begin(all))
          if (size.asSymbol() && all.front().asSymbol() &&
              !llvm::is_contained(llvm::make_first_range(agreed), size))
            agreed.emplace_back(size, all.front());
    }
    layout = LayoutAttr::get(kernel.getContext(), strides, given.getPanels(),
                             given.getStored());
  }
  // The time of a heavy op goes into its inner loops.
  if (!(findAnchor(kernel.getBody()) ? gathers : hasFlags))
    return std::nullopt;

  OwningOpRef<KernelOp> copy = kernel.clone();
  copy->setName((kernel.getName() + "_unbroadcast").str());
  copy->setLayoutsAttr(ArrayAttr::get(kernel.getContext(), layouts));
  for (const auto &[symbol, extent] : agreed) {
    mismatch += distance(symbol, extent);
    replaceSizes(*copy, [&](const Size &size) {
      return withValue(size, symbol, extent);
    });
  }
  return Unbroadcast{std::move(copy), mismatch};
}

} // namespace onnxc::plan
