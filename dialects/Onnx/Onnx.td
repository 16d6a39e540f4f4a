include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Onnx_Dialect : Dialect {
  let name = "onnx";
  let cppNamespace = "::onnxc::onnx";
  let summary = "A model as its file has it";
  let description = [{
    A thin mirror: one op stands for every kind of node, and libonnx's schemas
    say what is valid. A value is `!onnx.unknown` until it is inferred to be a
    `!graph.tensor`.
  }];
  let dependentDialects = ["::onnxc::graph::GraphDialect"];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
  // Ops.h describes these, and Dialect.cpp verifies them.
  let discardableAttrs = (ins
    "::mlir::IntegerAttr":$opset,
    "::mlir::UnitAttr":$follows_text,
    "::mlir::DictionaryAttr":$defaults,
    "::mlir::StringAttr":$function,
    "::mlir::Attribute":$declared);
  let hasOperationAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
}

def Unknown : TypeDef<Onnx_Dialect, "Unknown"> {
  let mnemonic = "unknown";
  let summary = "a value whose type is not inferred";
}

def Text : TypeDef<Onnx_Dialect, "Text"> {
  let mnemonic = "text";
  let summary = "the element of a stored tensor of strings";
}

def UnreadAttr : AttrDef<Onnx_Dialect, "Unread"> {
  let mnemonic = "unread";
  let summary = "An attribute or tensor of a kind that is not imported";
  let description = [{
    It lets the import go on, so that one run can list all that is unsupported.
  }];
  let parameters = (ins StringRefParameter<"what it is">:$kind);
  let assemblyFormat = "`<` $kind `>`";
}

def ReferenceAttr : AttrDef<Onnx_Dialect, "Reference"> {
  let mnemonic = "reference";
  let summary = "In a function: the value that the call gives this attribute";
  let parameters = (ins StringRefParameter<"the function's attribute">:$target);
  let assemblyFormat = "`<` $target `>`";
}

class OnnxOp<string mnemonic, list<Trait> traits = []>
    : Op<Onnx_Dialect, mnemonic, traits>;

def NodeOp : OnnxOp<"node"> {
  let summary = "One node of a graph";
  let description = [{
    ```mlir
    %y = onnx.node "Softmax" v13 (%x) {axis = 1} : (...) -> ...
    ```
    `version` is the opset that gives this node its meaning. The location is the
    node's name. An input or output that is left empty has type `none`. The
    regions are the subgraphs, in the order of their attributes' names.

    A node is a call if the module has a private function named
    `domain:op:overload`.
  }];
  let arguments = (ins StrAttr:$domain, StrAttr:$opType, I64Attr:$version,
                       Variadic<AnyType>:$inputs, DictionaryAttr:$options,
                       OptionalAttr<StrAttr>:$overload);
  let results = (outs Variadic<AnyType>:$outputs);
  let regions = (region VariadicRegion<SizedRegion<1>>:$subgraphs);
  let assemblyFormat = [{
    custom<NodeKind>($domain, $opType, $version) ` ` `(` $inputs `)`
    `` custom<Options>($options) $subgraphs
    attr-dict-with-keyword `:` functional-type($inputs, $outputs)
  }];
  let extraClassDeclaration = [{
    /// The input at this position, or null if it is empty or left off.
    ::mlir::Value findInput(unsigned position);
    /// `Conv`, or `com.microsoft.Attention`.
    std::string getQualifiedName();
    /// The name that the function which it calls would have.
    std::string getCalleeName();
    /// The subgraph of this attribute, or null.
    ::mlir::Region *findSubgraph(::llvm::StringRef attribute);
  }];
}

def InitializerOp : OnnxOp<"initializer", [Pure]> {
  let summary = "A tensor that is stored in the file";
  let arguments = (ins AnyAttr:$value);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$value attr-dict `->` type($result)";
}

def AbsentOp : OnnxOp<"absent", [Pure]> {
  let summary = "An optional input that is left empty";
  let results = (outs NoneType:$result);
  let builders = [OpBuilder<(ins), [{
    build($_builder, $_state, $_builder.getNoneType());
  }]>];
  let assemblyFormat = "attr-dict";
}

def SpecializeOp : OnnxOp<"specialize"> {
  let summary = "Runs the copy of a node that suits the rank of an input";
  let description = [{
    There is a region for each of the `cases`, whose argument is `input` with
    that rank. With `by_length`, `input` is a list that decides the rank of a
    result, and the cases are its lengths. The run fails if no case applies.
  }];
  let arguments =
      (ins AnyType:$input, UnitAttr:$by_length, DenseI64ArrayAttr:$cases);
  let results = (outs Variadic<AnyType>:$outputs);
  let regions = (region VariadicRegion<SizedRegion<1>>:$copies);
  let assemblyFormat = [{
    $input (`by_length` $by_length^)? $cases $copies attr-dict-with-keyword
    `:` functional-type($input, $outputs)
  }];
  let hasVerifier = 1;
}

def FailOp : OnnxOp<"fail", [Terminator,
                             ParentOneOf<["NodeOp", "SpecializeOp"]>]> {
  let summary = "All that is left of a branch that is invalid for its shapes";
  let description = [{
    A run that takes the branch fails with the message.
  }];
  let arguments = (ins StrAttr:$message);
  let assemblyFormat = "$message attr-dict";
}

def YieldOp : OnnxOp<"yield", [Pure, Terminator,
                               ParentOneOf<["NodeOp", "SpecializeOp"]>]> {
  let summary = "The outputs of a subgraph";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}
