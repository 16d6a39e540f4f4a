#include "dialects/Onnx/Ops.h"

#include "dialects/Graph/Verify.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

namespace onnxc::onnx {

/// ("domain" ':')? "OpType" 'v' version
static ParseResult parseNodeKind(OpAsmParser &parser, StringAttr &domain,
                                 StringAttr &opType, IntegerAttr &version) {
  std::string first, second;
  StringRef word;
  if (parser.parseString(&first))
    return failure();
  bool hasDomain = succeeded(parser.parseOptionalColon());
  if ((hasDomain && parser.parseString(&second)) || parser.parseKeyword(&word))
    return failure();
  int64_t number = 0;
  if (!word.consume_front("v") || word.getAsInteger(10, number))
    return parser.emitError(parser.getNameLoc(), "expected an opset, as v13");
  Builder &builder = parser.getBuilder();
  domain = builder.getStringAttr(hasDomain ? first : "");
  opType = builder.getStringAttr(hasDomain ? second : first);
  version = builder.getI64IntegerAttr(number);
  return success();
}

static void printNodeKind(OpAsmPrinter &printer, Operation *, StringAttr domain,
                          StringAttr opType, IntegerAttr version) {
  if (!domain.empty())
    printer << domain << ':';
  printer << opType << " v" << version.getInt();
}

static ParseResult parseOptions(OpAsmParser &parser, DictionaryAttr &options) {
  NamedAttrList list;
  if (parser.parseOptionalAttrDict(list))
    return failure();
  options = list.getDictionary(parser.getContext());
  return success();
}

static void printOptions(OpAsmPrinter &printer, Operation *,
                         DictionaryAttr options) {
  printer.printOptionalAttrDict(options.getValue());
}

} // namespace onnxc::onnx

#include "dialects/Onnx/Dialect.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/Onnx/Types.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/Onnx/Attrs.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/Onnx/Ops.cpp.inc"

namespace onnxc::onnx {

void OnnxDialect::initialize() {
  addTypes<TextType, UnknownType>();
  addAttributes<ReferenceAttr, UnreadAttr>();
  addOperations<
#define GET_OP_LIST
#include "dialects/Onnx/Ops.cpp.inc"
      >();
}

LogicalResult OnnxDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attribute) {
  static constexpr AttributeRule rules[] = {
      {opsetAttr, isOp<ModuleOp>, "modules", isAttr<IntegerAttr>, "an integer"},
      {followsTextAttr, isOp<ModuleOp>, "modules", isAttr<UnitAttr>,
       "no value"},
      {defaultsAttr, isFunction, "functions", isAttr<DictionaryAttr>,
       "a dictionary"},
      {customFunctionAttr, isOp<NodeOp>, "nodes", isAttr<StringAttr>,
       "a string"},
      {declaredTypeAttr, isOp<NodeOp>, "nodes", isAttr<ArrayAttr>,
       "an array of types"},
  };
  return verifyAttribute(op, attribute, rules);
}

LogicalResult
OnnxDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned,
                                         NamedAttribute attribute) {
  static constexpr AttributeRule rule{declaredTypeAttr, isFunction, "functions",
                                      isAttr<TypeAttr>, "a type"};
  return verifyAttribute(op, attribute, rule);
}

LogicalResult SpecializeOp::verify() {
  if (getCases().size() != getCopies().size() ||
      llvm::any_of(getCopies(),
                   [](Region &copy) { return copy.getNumArguments() != 1; }))
    return emitOpError("should have a region with one argument for each case");
  return success();
}

Value NodeOp::findInput(unsigned position) {
  if (position >= getInputs().size())
    return {};
  Value input = getInputs()[position];
  return isa<NoneType>(input.getType()) ? Value() : input;
}

std::string functionName(StringRef domain, StringRef name, StringRef overload) {
  return (domain + ":" + name + ":" + overload).str();
}

std::string NodeOp::getCalleeName() {
  return functionName(getDomain(), getOpType(), getOverload().value_or(""));
}

Region *NodeOp::findSubgraph(StringRef attribute) {
  MutableArrayRef<Region> rest = getSubgraphs();
  for (NamedAttribute option : getOptions()) {
    if (rest.empty() ||
        option.getValue() != UnreadAttr::get(getContext(), subgraphKind))
      continue;
    if (option.getName() == attribute)
      return &rest.front();
    rest = rest.drop_front();
  }
  return nullptr;
}

std::string NodeOp::getQualifiedName() {
  return (getDomain() + (getDomain().empty() ? "" : ".") + getOpType()).str();
}

} // namespace onnxc::onnx
