// The dialect, its type and attributes, and the bases of its ops.

#ifndef ONNXC_GRAPH_BASE
#define ONNXC_GRAPH_BASE

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Graph_Dialect : Dialect {
  let name = "graph";
  let cppNamespace = "::onnxc::graph";
  let summary = "What a model computes, with no word on memory or devices";
  let description = [{
    Tensors are values and every shape is explicit: nothing broadcasts unless a
    `graph.broadcast` says so. The ops are views, pointwise ops, a few general
    primitives, the heavy ops that targets have tuned kernels for, and the fused
    ops that an execution provider may claim.
  }];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
  // Ops.h describes these, and Attributes.cpp verifies them.
  let discardableAttrs = (ins
    "::mlir::StringAttr":$name,
    "::mlir::TypeAttr":$container,
    "::mlir::IntegerAttr":$state,
    "::mlir::StringAttr":$role,
    "::mlir::ArrayAttr":$strings,
    "::mlir::TypeAttr":$precision,
    "::mlir::TypeAttr":$node_type,
    "::mlir::UnitAttr":$implicit,
    "::mlir::StringAttr":$checked_divisor,
    "::mlir::DenseI64ArrayAttr":$near,
    "::mlir::UnitAttr":$unfolded);
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let extraClassDeclaration = [{
    /// How many symbols have been made for sizes that depend on data.
    int64_t symbolCount = 0;
  }];
}

def SizeParameter : AttrOrTypeParameter<"::onnxc::Size", "a size"> {
  let parser = "::onnxc::parseSize($_parser)";
  let printer = "$_printer.getStream() << $_self";
}

def ShapeParameter
    : AttrOrTypeParameter<"::onnxc::graph::StoredShape", "sizes"> {
  let cppAccessorType = "::llvm::ArrayRef<::onnxc::Size>";
  let cppStorageType = "::onnxc::Shape";
  let parser = "::onnxc::parseShape($_parser)";
  let printer = "$_printer.getStream() << ::onnxc::toString($_self)";
}

def Tensor : TypeDef<Graph_Dialect, "Tensor"> {
  let mnemonic = "tensor";
  let summary = "tensor";
  let description = [{
    `!graph.tensor<[batch, past + seq, 384], f32>`. The rank is static and each
    dimension is a symbolic size, so equal types have equal shapes at run time.
  }];
  let parameters = (ins ShapeParameter:$shape, "::mlir::Type":$elementType);
  let assemblyFormat = "`<` $shape `,` $elementType `>`";
  let builders = [
    TypeBuilderWithInferredContext<(ins "::llvm::ArrayRef<Size>":$shape,
                                        "::mlir::Type":$elementType), [{
      return $_get(elementType.getContext(), shape, elementType);
    }]>
  ];
  let extraClassDeclaration = [{
    int64_t getRank() const { return getShape().size(); }
    Size getNumElements() const { return product(getShape()); }
    Size getNumBytes() const;
  }];
}

def ContainerKind : I32EnumAttr<"ContainerKind", "a kind of container", [
  I32EnumAttrCase<"Sequence", 1, "sequence">,
  I32EnumAttrCase<"Optional", 2, "optional">,
  I32EnumAttrCase<"Map", 3, "map">,
]> {
  let cppNamespace = "::onnxc::graph";
}

def Container : TypeDef<Graph_Dialect, "Container"> {
  let mnemonic = "container";
  let summary = "what a tensor of handles stands for";
  let description = [{
    No value has this type. A sequence is a vector of i64 handles, one for each
    item; an optional has none or one; a map has two, for its keys and its
    values. The ports of a model say so with `graph.container`, as in
    `!graph.container<sequence, tensor<?x3xf32>>`.

    The item is a container, or a builtin tensor type that has what is known of
    all items' shapes, or a bare element type if there are no items.
  }];
  let parameters = (ins EnumParameter<ContainerKind>:$kind,
                        "::mlir::Type":$item,
                        OptionalParameter<"::mlir::Type">:$key);
  let assemblyFormat = "`<` $kind `,` $item (`by` $key^)? `>`";
  let builders = [
    TypeBuilderWithInferredContext<(ins "ContainerKind":$kind,
        "::mlir::Type":$item, CArg<"::mlir::Type", "{}">:$key), [{
      return $_get(item.getContext(), kind, item, key);
    }]>
  ];
}

def Scalar : AnyTypeOf<[AnyInteger, AnyFloat], "scalar">;
def ScalarOrTensor : AnyTypeOf<[Scalar, Tensor]>;

def SizesAttr : AttrDef<Graph_Dialect, "Sizes"> {
  let mnemonic = "sizes";
  let summary = "a list of sizes";
  let parameters = (ins ShapeParameter:$value);
  let assemblyFormat = "$value";
  let returnType = "::llvm::ArrayRef<::onnxc::Size>";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall =
      "::onnxc::graph::SizesAttr::get($_builder.getContext(), $0)";
}

def SizeAttr : AttrDef<Graph_Dialect, "Size"> {
  let mnemonic = "size";
  let summary = "a size";
  let parameters = (ins SizeParameter:$value);
  let assemblyFormat = "`<` $value `>`";
  let returnType = "::onnxc::Size";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall =
      "::onnxc::graph::SizeAttr::get($_builder.getContext(), $0)";
}

def Combiner : I32EnumAttr<"Combiner", "how a reduction combines", [
  I32EnumAttrCase<"Sum", 0, "sum">,
  I32EnumAttrCase<"Product", 1, "product">,
  I32EnumAttrCase<"Min", 2, "min">,
  I32EnumAttrCase<"Max", 3, "max">,
]> {
  let cppNamespace = "::onnxc::graph";
}

def Relation : I32EnumAttr<"Relation", "how two sizes must relate", [
  I32EnumAttrCase<"Equal", 0, "equal">,
  I32EnumAttrCase<"AtMost", 1, "at_most">,
  I32EnumAttrCase<"Broadcasts", 2, "broadcasts">,
]> {
  let cppNamespace = "::onnxc::graph";
}

def Activation : I32EnumAttr<"Activation", "an activation function", [
  I32EnumAttrCase<"Gelu", 0, "gelu">,
  I32EnumAttrCase<"GeluTanh", 1, "gelu_tanh">,
  I32EnumAttrCase<"Silu", 2, "silu">,
]> {
  let cppNamespace = "::onnxc::graph";
}

def Purity : I32EnumAttr<"Purity", "what a routine's results depend on", [
  I32EnumAttrCase<"Operands", 0, "pure">,
  I32EnumAttrCase<"Run", 1, "in_run">,
  I32EnumAttrCase<"Call", 2, "impure">,
]> {
  let cppNamespace = "::onnxc::graph";
}

def InputRole : I32EnumAttr<"InputRole", "what an input is to a model with state", [
  // The new tokens, [batch, seq], or their embeddings, [batch, seq, size].
  I32EnumAttrCase<"Tokens", 0, "tokens">,
  I32EnumAttrCase<"Embeddings", 1, "embeddings">,
  // Tokens that may have to come one at a time, once the cache has some.
  I32EnumAttrCase<"SingleTokens", 2, "single_tokens">,
  // Only the first run of a sequence reads it.
  I32EnumAttrCase<"FirstRun", 3, "first_run">,
  // The others follow from the state. A mask has a one for each token so far.
  I32EnumAttrCase<"Mask", 4, "mask">,
  I32EnumAttrCase<"Ones", 5, "ones">,
  I32EnumAttrCase<"Positions", 6, "positions">,
  I32EnumAttrCase<"PastLength", 7, "past_length">,
  I32EnumAttrCase<"TotalLength", 8, "total_length">,
  I32EnumAttrCase<"LastPosition", 9, "last_position">,
]> {
  let cppNamespace = "::onnxc::graph";
}

def RealAttr : FloatAttrBase<F64, "a number"> {
  let returnType = "double";
  let convertFromStorage = "$_self.getValueAsDouble()";
}

def AxisAttr : SignlessIntegerAttrBase<I64, "an axis"> {
  let returnType = "int64_t";
  let convertFromStorage = "$_self.getInt()";
}

def CountAttr : SignlessIntegerAttrBase<I64, "a count"> {
  let returnType = "int64_t";
  let convertFromStorage = "$_self.getInt()";
}

class GraphTrait<string name> : NativeOpTrait<name> {
  let cppNamespace = "::onnxc::graph";
}

class GraphOp<string mnemonic, list<Trait> traits = []>
    : Op<Graph_Dialect, mnemonic, traits>;

// Makes one tensor from others, and prints as `operands attributes : types`.
class TensorOp<string mnemonic, string syntax, list<Trait> traits = []>
    : GraphOp<mnemonic, !listconcat([Pure], traits)> {
  let results = (outs Tensor:$result);
  let assemblyFormat =
      syntax # " attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

// Presents the elements of its input in another arrangement. It costs nothing:
// the kernels that use it address the input's buffer with other strides.
class ViewOp<string mnemonic, string syntax = "">
    : TensorOp<mnemonic, "$input " # syntax, [GraphTrait<"View">]>;

// Has tuned kernels, and a plain decomposition into the general primitives.
class HeavyOp<string mnemonic, string syntax, list<Trait> traits = []>
    : TensorOp<mnemonic, syntax, !listconcat([GraphTrait<"Heavy">], traits)>;

// Writes its result in an order of its own, and so is a kernel by itself.
class SerialOp<string mnemonic, string syntax>
    : TensorOp<mnemonic, syntax, [GraphTrait<"Serial">]>;

// Works on tensors of one shape, and on the scalars inside a `graph.map`.
class PointwiseOp<string mnemonic, string text, list<Trait> traits = []>
    : GraphOp<mnemonic, !listconcat([Pure, GraphTrait<"Pointwise">], traits)> {
  let summary = text;
  let results = (outs ScalarOrTensor:$result);
}

class UnaryOp<string mnemonic, string text>
    : PointwiseOp<mnemonic, text, [SameOperandsAndResultType]> {
  let arguments = (ins ScalarOrTensor:$input);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

class BinaryOp<string mnemonic, string text, list<Trait> traits = []>
    : PointwiseOp<mnemonic, text,
                  !listconcat([SameOperandsAndResultType], traits)> {
  let arguments = (ins ScalarOrTensor:$lhs, ScalarOrTensor:$rhs);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($result)";
}

class HasShapeOf<string mask, string value>
    : TypesMatchWith<mask # " is a bool of the shape of " # value, value, mask,
                     "::onnxc::graph::boolLike($_self)">;

class CompareOp<string mnemonic, string text>
    : PointwiseOp<mnemonic, text, [SameTypeOperands,
                                   HasShapeOf<"result", "lhs">]> {
  let arguments = (ins ScalarOrTensor:$lhs, ScalarOrTensor:$rhs);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($lhs)";
}

#endif
