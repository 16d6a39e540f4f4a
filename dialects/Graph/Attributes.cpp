// Verifies the attributes that the graph dialect puts on ops and functions.

#include "dialects/Graph/Ops.h"
#include "dialects/Graph/Verify.h"
#include "mlir/IR/SymbolTable.h"

namespace onnxc::graph {

static Type typeIn(Attribute value) {
  auto type = dyn_cast<TypeAttr>(value);
  return type ? type.getValue() : nullptr;
}

bool isHalfTypeAttr(Attribute value) {
  return isa_and_nonnull<Float16Type, BFloat16Type>(typeIn(value));
}

static bool isPrecision(Attribute value) {
  return isHalfTypeAttr(value) ||
         isa_and_nonnull<FloatTF32Type, Float32Type>(typeIn(value));
}

static bool isContainer(Attribute value) {
  return isa_and_nonnull<ContainerType, UnrankedTensorType>(typeIn(value));
}

/// A kernel is a symbol too, and has the precision of its model.
static bool takesPrecision(Operation *op) {
  return isa<SymbolOpInterface, ProductOpInterface, MapOp>(op);
}

static bool isRole(Attribute value) {
  auto name = dyn_cast<StringAttr>(value);
  return name && symbolizeInputRole(name);
}

static bool isPairOfCounts(Attribute value) {
  auto pair = dyn_cast<DenseI64ArrayAttr>(value);
  return pair && pair.size() == 2 && pair[0] > 0 && pair[1] > 0;
}

static bool hasOneResult(Operation *op) { return op->getNumResults() == 1; }

constexpr AttributeRule opRules[] = {
    {stringsAttr, isFunction, "functions", isStringArray,
     "an array of strings"},
    {precisionAttr, takesPrecision, "functions, kernels, products and maps",
     isPrecision, "f32, tf32, f16 or bf16"},
    {nodeTypeAttr, isOp<ProductOpInterface>, "products", isHalfTypeAttr,
     "f16 or bf16"},
    {implicitAttr, isOp<CastOp>, "graph.cast", isAttr<UnitAttr>, "no value"},
    {checkedDivisorAttr, isOp<DivOp, RemOp>, "graph.div and graph.rem",
     isAttr<StringAttr>, "a string"},
    {nearAttr, isOp<ReadOp>, "graph.read", isPairOfCounts, "two counts"},
    {unfoldedAttr, hasOneResult, "ops with one result", isAttr<UnitAttr>,
     "no value"},
};

constexpr AttributeRule portRules[] = {
    {nameAttr, isFunction, "functions", isAttr<StringAttr>, "a string"},
    {containerAttr, isFunction, "functions", isContainer,
     "a container or an unranked tensor type"},
    {stateAttr, isFunction, "functions", isAttr<IntegerAttr>, "an integer"},
    {roleAttr, isFunction, "functions", isRole, "the name of a role"},
};

LogicalResult GraphDialect::verifyOperationAttribute(Operation *op,
                                                     NamedAttribute attribute) {
  return verifyAttribute(op, attribute, opRules);
}

LogicalResult GraphDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                     unsigned,
                                                     NamedAttribute attribute) {
  return verifyAttribute(op, attribute, portRules);
}

LogicalResult
GraphDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned,
                                          NamedAttribute attribute) {
  return verifyAttribute(op, attribute, portRules);
}

} // namespace onnxc::graph
