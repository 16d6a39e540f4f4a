include "dialects/Graph/Base.td"

//===--- Constants and sizes ----------------------------------------------===//

def ConstantOp : GraphOp<"constant", [Pure]> {
  let summary = "A tensor whose elements are stored";
  let arguments = (ins ElementsAttr:$value);
  let results = (outs Tensor:$result);
  let assemblyFormat = "$value attr-dict `->` qualified(type($result))";
  let hasVerifier = 1;
}

def LiteralOp : GraphOp<"literal", [Pure]> {
  let summary = "A scalar, or a tensor of any size filled with one";
  let arguments = (ins TypedAttrInterface:$value);
  let results = (outs ScalarOrTensor:$result);
  let assemblyFormat = "$value attr-dict `->` type($result)";
  let hasVerifier = 1;
}

def SizesOp : GraphOp<"sizes", [Pure]> {
  let summary = "A scalar, or a small tensor, that holds symbolic sizes";
  let arguments = (ins SizesAttr:$values);
  let results = (outs ScalarOrTensor:$result);
  let assemblyFormat = "$values attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def RequireOp : GraphOp<"require", [MemoryEffects<[MemWrite]>]> {
  let summary = "A relation between sizes that could not be proved";
  let description = [{
    It is checked before the first kernel runs, unless it is in a branch or a
    loop, or depends on data. In the message, `{0}` and `{1}` stand for the two
    values. `broadcasts` holds if `lhs` is one or `rhs`.
  }];
  let arguments =
      (ins Relation:$relation, SizeAttr:$lhs, SizeAttr:$rhs, StrAttr:$message);
  let assemblyFormat = "$relation $lhs `,` $rhs `else` $message attr-dict";
}

def BindOp : GraphOp<"bind", [MemoryEffects<[MemWrite]>]> {
  let summary = "Gives a symbol the value of an element, within its bounds";
  let description = [{
    This is how a size comes to depend on data. Such a symbol is named `#1`,
    and the ops that mention it come after the one that gives it its value.
  }];
  let arguments =
      (ins SizeAttr:$symbol, Tensor:$input, DenseI64ArrayAttr:$position);
  let assemblyFormat =
      "$symbol `=` $input `` $position attr-dict `:` qualified(type($input))";
  let hasVerifier = 1;
}

def AssignOp : GraphOp<"assign", [MemoryEffects<[MemWrite]>]> {
  let summary = "Gives a symbol the value of a size, within its bounds";
  let description = [{
    Where the branches of an if or the trips of a loop give different sizes,
    each assigns its own to one symbol, and reshapes its result to that.

    A symbol such as `$5f3a` stands for a formula of the inputs' dimensions. It
    gets its value before the first kernel runs, wherever the op stands.
  }];
  let arguments = (ins SizeAttr:$symbol, SizeAttr:$value);
  let assemblyFormat = "$symbol `=` $value attr-dict";
  let hasVerifier = 1;
}

//===--- Views ------------------------------------------------------------===//

def ReshapeOp : ViewOp<"reshape"> {
  let summary = "The same elements, in row-major order, in another shape";
  let arguments = (ins Tensor:$input);
}

def TransposeOp : ViewOp<"transpose", "$permutation"> {
  let summary = "Axis `i` of the result is axis `permutation[i]` of the input";
  let arguments = (ins Tensor:$input, DenseI64ArrayAttr:$permutation);
}

def BroadcastOp : ViewOp<"broadcast"> {
  let summary = "Repeats the axes of size one; the rank stays";
  let description = [{
    Whether a symbolic dimension is one may be known only at run time.
  }];
  let arguments = (ins Tensor:$input);
}

def SliceOp : ViewOp<"slice", "`from` $starts `by` $steps"> {
  let summary = "`result[i] = input[start + i * step]` along each axis";
  let arguments = (ins Tensor:$input, SizesAttr:$starts, SizesAttr:$steps);
}

def WidenOp : ViewOp<"widen"> {
  let summary = "A tensor of f16 or bf16, as f32";
  let description = [{
    Unlike a cast it has no buffer of its own: each kernel converts as it loads.
  }];
  let arguments = (ins Tensor:$input);
}

//===--- Pointwise ops ----------------------------------------------------===//

def AddOp : BinaryOp<"add", "Sum; integers wrap", [Commutative]>;
def SubOp : BinaryOp<"sub", "Difference">;
def MulOp : BinaryOp<"mul", "Product", [Commutative]>;
def MulHighOp : BinaryOp<"mul_high", "The upper half of the product of signed integers", [Commutative]>;
def DivOp : BinaryOp<"div", "Quotient; integers truncate, and x / 0 is 0">;
def RemOp : BinaryOp<"rem", "Exact remainder, with the sign of `lhs`">;
def PowOp : BinaryOp<"pow", "Power of floats">;
def MinOp : BinaryOp<"min", "Minimum; NaN if either is", [Commutative]>;
def MaxOp : BinaryOp<"max", "Maximum; NaN if either is", [Commutative]>;
def AndOp : BinaryOp<"and", "Bitwise and", [Commutative]>;
def OrOp : BinaryOp<"or", "Bitwise or", [Commutative]>;
def XorOp : BinaryOp<"xor", "Bitwise exclusive or", [Commutative]>;

def ShiftLeftOp : BinaryOp<"shift_left", "Shift; past the width it gives 0">;
def ShiftRightOp : BinaryOp<"shift_right", "Shift that brings in zeros">;

def NegOp : UnaryOp<"neg", "Negation">;
def AbsOp : UnaryOp<"abs", "Magnitude">;
def FloorOp : UnaryOp<"floor", "Rounds a float down">;
def CeilOp : UnaryOp<"ceil", "Rounds a float up">;
def RoundOp : UnaryOp<"round", "Rounds a float to nearest, ties to even">;
def SqrtOp : UnaryOp<"sqrt", "Square root">;
def ExpOp : UnaryOp<"exp", "Exponential">;
def LogOp : UnaryOp<"log", "Natural logarithm">;
def SinOp : UnaryOp<"sin", "Sine">;
def CosOp : UnaryOp<"cos", "Cosine">;
def AtanOp : UnaryOp<"atan", "Inverse tangent">;
def TanhOp : UnaryOp<"tanh", "Hyperbolic tangent">;
def ErfOp : UnaryOp<"erf", "Error function">;
def SigmoidOp : UnaryOp<"sigmoid", "1 / (1 + exp(-x))">;

def EqualOp : CompareOp<"equal", "lhs == rhs">;
def LessOp : CompareOp<"less", "lhs < rhs">;
def AtMostOp : CompareOp<"at_most", "lhs <= rhs">;

def SelectOp : PointwiseOp<"select", "condition ? lhs : rhs", [
    AllTypesMatch<["lhs", "rhs", "result"]>,
    HasShapeOf<"condition", "result">]> {
  let arguments =
      (ins ScalarOrTensor:$condition, ScalarOrTensor:$lhs, ScalarOrTensor:$rhs);
  let assemblyFormat = "operands attr-dict `:` type($result)";
}

def CastOp : PointwiseOp<"cast", "Converts to another element type"> {
  let description = [{
    A float is rounded to nearest, ties to even. If that is out of range it
    becomes infinite, or else NaN, or else the largest that the type has.
  }];
  let arguments = (ins ScalarOrTensor:$input);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
  let hasVerifier = 1;
}

def BitcastOp : PointwiseOp<"bitcast", "The same bits, as another type"> {
  let arguments = (ins ScalarOrTensor:$input);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
  let hasVerifier = 1;
}

//===--- General primitives -----------------------------------------------===//

def ConcatOp : TensorOp<"concat", "$inputs `along` $axis"> {
  let summary = "Joins tensors along an axis";
  let arguments = (ins Variadic<Tensor>:$inputs, AxisAttr:$axis);
}

def ReduceOp : TensorOp<"reduce", "$combiner $input `over` $axes"> {
  let summary = "Combines along some axes, which stay with size one";
  let arguments = (ins Tensor:$input, Combiner:$combiner,
                       DenseI64ArrayAttr:$axes);
}

def ScanOp : SerialOp<"scan", "$combiner $input"> {
  let summary = "Combines each element with all before it along axis 1 of 3";
  let arguments = (ins Tensor:$input, Combiner:$combiner);
}

def ScatterOp : SerialOp<"scatter",
    "($combiner^)? $updates `to` $rows `of` $input"> {
  let summary = "A matrix with some rows replaced, or combined with others";
  let description = [{
    Row `i` of the updates goes to row `rows[i]`, for each `i` in order. One
    whose destination is out of range is left out.
  }];
  let arguments = (ins Tensor:$input, Tensor:$rows, Tensor:$updates,
                       OptionalAttr<Combiner>:$combiner);
}

def CallOp : GraphOp<"call", [
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Runs a routine of the runtime, for work that is serial";
  let description = [{
    lib/Runtime/Routines.h lists them. The results of a `pure` one depend on its
    operands alone, those of one `in_run` also on the strings and containers of
    the run, and an `impure` one is never merged or dropped. `function` names a
    custom op's C function.
  }];
  let arguments = (ins Purity:$purity, StrAttr:$routine,
                       Variadic<Tensor>:$inputs, SizesAttr:$parameters,
                       OptionalAttr<StrAttr>:$function);
  let results = (outs Variadic<Tensor>:$outputs);
  let assemblyFormat = [{
    $purity $routine `(` $inputs `)` $parameters attr-dict
    `:` functional-type(operands, results)
  }];
}

defvar InMapBody = ParentOneOf<["MapOp", "FoldOp", "IterateOp", "FixpointOp"]>;

def MapOp : TensorOp<"map", "$inputs $body", [IsolatedFromAbove]> {
  let summary = "Computes each element from its indices";
  let description = [{
    The body takes the indices and then the inputs, and yields the element. The
    long tail of ONNX is written this way. Here `result[i] = table[ids[i]]`:

    ```mlir
    graph.map %table, %ids {
    ^bb0(%i: i64, %t: !graph.tensor<[100], f32>, %n: !graph.tensor<[seq], i64>):
      %id = graph.read %n[%i] : !graph.tensor<[seq], i64>
      %row = graph.checked_index %id in <100> for "/lookup"
      %value = graph.read %t[%row] : !graph.tensor<[100], f32>
      graph.yield %value : f32
    }
    ```
  }];
  let arguments = (ins Variadic<Tensor>:$inputs);
  let regions = (region SizedRegion<1>:$body);
  let extraClassDeclaration = [{
    ::mlir::ValueRange getIndices() {
      return getBody().getArguments().drop_back(getInputs().size());
    }
    /// The input that a tensor in the body stands for.
    ::mlir::Value getInputFor(::mlir::Value argument) {
      return getInputs()[::mlir::cast<::mlir::BlockArgument>(argument)
                             .getArgNumber() - getIndices().size()];
    }
  }];
}

def FoldOp : GraphOp<"fold", [Pure, InMapBody]> {
  let summary = "Combines what its body yields for all indices below `extents`";
  let arguments = (ins Combiner:$combiner, SizesAttr:$extents);
  let results = (outs Scalar:$result);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat =
      "$combiner `over` $extents $body attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def IterateOp : GraphOp<"iterate", [
    Pure, InMapBody, AllTypesMatch<["initial", "result"]>]> {
  let summary = "Applies its body to a scalar `count` times";
  let description = [{
    The body takes the number of the step and the value so far.
  }];
  let arguments = (ins Scalar:$initial, SizeAttr:$count);
  let results = (outs Scalar:$result);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat =
      "$count `from` $initial $body attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def FixpointOp : GraphOp<"fixpoint", [
    Pure, InMapBody, AllTypesMatch<["initial", "result"]>]> {
  let summary = "Applies its body to an index until that stays the same";
  let description = [{
    It walks down a tree whose leaves point to themselves. Whoever makes one
    must know that it ends.
  }];
  let arguments = (ins I64:$initial);
  let results = (outs I64:$result);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "`from` $initial $body attr-dict";
  let hasVerifier = 1;
}

def ReadOp : GraphOp<"read", [
    Pure, AttrSizedOperandSegments, InMapBody,
    TypesMatchWith<"the result is an element", "tensor", "result",
                   "::onnxc::graph::elementTypeOf($_self)">]> {
  let summary = "One element of a map's input";
  let description = [{
    Where the guard is false, nothing is read and the result is zero. Elsewhere
    the indices must be in range.
  }];
  let arguments =
      (ins Tensor:$tensor, Variadic<I64>:$indices, Optional<I1>:$guard);
  let results = (outs Scalar:$result);
  let assemblyFormat = [{
    $tensor `[` $indices `]` (`if` $guard^)? attr-dict
    `:` qualified(type($tensor))
  }];
  let hasVerifier = 1;
}

def CheckedIndexOp
    : GraphOp<"checked_index", [Pure, InMapBody]> {
  let summary = "An index that came from data, made safe to read with";
  let description = [{
    A negative index counts from the end. One that is still out of range
    becomes zero, and fails the run with a message that names the node.
  }];
  let arguments = (ins I64:$index, SizeAttr:$extent, StrAttr:$node);
  let results = (outs I64:$result);
  let assemblyFormat = "$index `in` $extent `for` $node attr-dict";
}

def YieldOp
    : GraphOp<"yield", [Pure, Terminator, InMapBody]> {
  let summary = "The value of a body";
  let arguments = (ins Scalar:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

def IfOp : GraphOp<"if", [RecursiveMemoryEffects, NoRegionArguments]> {
  let summary = "Runs one of two branches, by a bool of rank zero";
  let arguments = (ins Tensor:$condition);
  let results = (outs Variadic<Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$thenBranch, SizedRegion<1>:$elseBranch);
  let assemblyFormat = [{
    $condition $thenBranch `else` $elseBranch attr-dict
    `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def LoopOp : GraphOp<"loop", [RecursiveMemoryEffects,
                              AttrSizedOperandSegments]> {
  let summary = "Runs its body up to `limit` times, while a condition holds";
  let description = [{
    The symbol `index` counts the trips. The body takes the carried values and
    gives their next ones, then a slice for each further result, and last the
    next condition if the loop has one. Where a carried value changes its size,
    the body's argument has a symbol of its own, which the body assigns first.

    The slices of all trips are stacked, unless a `plan.place` gives them.
  }];
  let arguments = (ins SizeAttr:$index, SizeAttr:$limit,
                       Variadic<Tensor>:$initial, Optional<Tensor>:$condition);
  let results = (outs Variadic<Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $index `below` $limit `(` $initial `)` (`while` $condition^)? $body
    attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def ResultsOp : GraphOp<"results", [Pure, Terminator,
                                    ParentOneOf<["IfOp", "LoopOp"]>]> {
  let summary = "What a branch or a trip gives";
  let arguments = (ins Variadic<Tensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

//===--- Heavy ops --------------------------------------------------------===//

def ProductOpInterface : OpInterface<"ProductOpInterface"> {
  let cppNamespace = "::onnxc::graph";
  let description = [{
    An op whose work is sums of products: a matrix product, a convolution or
    attention. Passes ask this instead of listing those ops.
  }];
  let methods = [
    InterfaceMethod<"K: how many products are summed for one element of the result.",
      "::onnxc::Size", "getReductionSize">,
    InterfaceMethod<"The operands whose elements are multiplied. They come first.",
      "::mlir::OperandRange", "getFactors", (ins), "", [{
        return $_op->getOperands().take_front(2);
      }]>,
    InterfaceMethod<"Whether the other operands encode a factor as codes and scales.",
      "bool", "hasQuantizedWeights", (ins), "", [{ return false; }]>,
    InterfaceMethod<"How many products it chains: two for attention.",
      "int64_t", "getNumProducts", (ins), "", [{ return 1; }]>,
    InterfaceMethod<"The multiply-adds of the direct algorithm.",
      "::onnxc::Size", "getNumMultiplyAdds", (ins), "", [{
        return $_op.getType().getNumElements() * $_op.getReductionSize();
      }]>,
    InterfaceMethod<[{
        The axis, if any, along which a slice of the result is the same op on
        that slice of the first operand.
      }], "std::optional<int64_t>", "getRowAxis", (ins), "", [{
        return std::nullopt;
      }]>,
  ];
}

// `overrides` are the methods for which the op does not take the default.
class Product<list<string> overrides = []>
    : DeclareOpInterfaceMethods<ProductOpInterface, overrides>;

def MatMulOp : HeavyOp<"matmul", "$lhs `,` $rhs", [Product<["getRowAxis"]>]> {
  let summary = "`[batch..., M, K] x [batch..., K, N]`";
  let description = [{
    `rhs` may also be one `[K, N]` matrix, which the whole batch shares. The
    operands have the result's type, but for bytes: ui8 by i8 gives i32, here
    and in `graph.conv`. A strategy may widen the ui8 to i16.
  }];
  let arguments = (ins Tensor:$lhs, Tensor:$rhs);
}

def BlockMatMulOp : HeavyOp<"block_matmul",
    "$lhs `,` $codes `,` $scales (`,` $zeros^)?",
    [Product<["getRowAxis", "getFactors", "hasQuantizedWeights"]>]> {
  let summary = "`[batch..., M, K]` by weights that are quantized in blocks";
  let description = [{
    ```
    weights[k, n] = (codes[k, n] - zeros[k / block, n]) * scales[k / block, n]
    ```
    The codes have 2, 4 or 8 `bits`, and are packed into bytes along `k`, the
    first lowest. So are the zeros, unless they are floats; with none, they are
    in the middle of the codes' range.

    An `accuracy` of 4 lets a kernel round each block of `lhs` to 8 bits. One of
    0 is for the EP to settle.
  }];
  let arguments = (ins Tensor:$lhs, Tensor:$codes, Tensor:$scales,
                       Optional<Tensor>:$zeros, CountAttr:$bits,
                       CountAttr:$accuracy);
  let extraClassDeclaration = [{
    int64_t getKSize() {
      return getLhs().getType().getShape().back().constantTerm();
    }
    int64_t getBlocks() {
      return getScales().getType().getShape().front().constantTerm();
    }
    int64_t getBlockSize() { return getKSize() / getBlocks(); }
  }];
}

def ConvOp : HeavyOp<"conv", [{
    $input `,` $filter `strides` $strides `dilations` $dilations `pads` $pads
  }], [Product<>]> {
  let summary = "Convolution in any number of dimensions";
  let description = [{
    `[N, G*C, spatial...]` by a filter `[G, M, C, window...]` gives
    `[N, G*M, spatial...]`. `pads` is the padding before each spatial axis. The
    result's type says how far the windows go; beyond the input they see zeros.
  }];
  let arguments = (ins Tensor:$input, Tensor:$filter,
                       DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
                       SizesAttr:$pads);
  let extraClassDeclaration = [{
    ::llvm::ArrayRef<Size> getWindow() {
      return getFilter().getType().getShape().drop_front(3);
    }
  }];
}

def ConvTransposeOp : HeavyOp<"conv_transpose", [{
    $input `,` $filter `strides` $strides `dilations` $dilations `pads` $pads
  }], [Product<>]> {
  let summary = "Transposed convolution, with a filter of static shape";
  let description = [{
    The operands are as in `graph.conv`. Along each spatial axis, tap `t` takes
    position `q` of the input to `q * stride + t * dilation - pad` in the
    result. No axis has both a stride and a dilation, and no pad is negative.
  }];
  let arguments = (ins Tensor:$input, Tensor:$filter,
                       DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
                       SizesAttr:$pads);
  let extraClassDeclaration = [{
    ::llvm::ArrayRef<Size> getWindow() {
      return getFilter().getType().getShape().drop_front(3);
    }
  }];
}

def PoolOp : HeavyOp<"pool", [{
    $combiner $input `window` $window `strides` $strides
    `dilations` $dilations `pads` $pads
  }]> {
  let summary = "Combines the elements of each window that lie in the input";
  let arguments = (ins Tensor:$input, Combiner:$combiner, SizesAttr:$window,
                       DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
                       SizesAttr:$pads);
}

def SoftmaxOp : HeavyOp<"softmax", "(`log` $log^)? $input `along` $axis"> {
  let summary = "Softmax along an axis, or its logarithm";
  let arguments = (ins Tensor:$input, AxisAttr:$axis, UnitAttr:$log);
}

def PadOp : HeavyOp<"pad", "$input `with` $value `before` $before"> {
  let summary = "Surrounds a tensor with a value, up to the result's shape";
  let arguments = (ins Tensor:$input, Tensor:$value, SizesAttr:$before);
}

//===--- Fused ops --------------------------------------------------------===//

def ActivateOp : PointwiseOp<"activate", "`f(input + bias) * factor`",
                             [SameOperandsAndResultType,
                              AttrSizedOperandSegments]> {
  let description = [{
    GELU or SiLU. With a bias it is bias GELU, and with a factor the gate of a
    gated MLP.
  }];
  let arguments = (ins Activation:$function, Tensor:$input,
                       Optional<Tensor>:$bias, Optional<Tensor>:$factor);
  let assemblyFormat = [{
    $function $input (`plus` $bias^ `:` type($bias))?
    (`times` $factor^ `:` type($factor))? attr-dict
    `:` type($input) `->` type($result)
  }];
}

def NormalizeOp : HeavyOp<"normalize",
    "(`rms` $rms^)? $input `along` $axis `epsilon` $epsilon"> {
  let summary = "`(x - mean) / sqrt(variance + epsilon)` along an axis";
  let description = [{
    With `rms` the mean is taken as zero. A scale and a bias are pointwise ops
    that follow, and join its kernel.
  }];
  let arguments =
      (ins Tensor:$input, AxisAttr:$axis, RealAttr:$epsilon, UnitAttr:$rms);
}

def SkipNormalizeOp : HeavyOp<"skip_normalize",
    "(`rms` $rms^)? $input `,` $skip `along` $axis `epsilon` $epsilon"> {
  let summary = "`graph.normalize` of `input + skip`, and that sum";
  let arguments = (ins Tensor:$input, Tensor:$skip, AxisAttr:$axis,
                       RealAttr:$epsilon, UnitAttr:$rms);
  let results = (outs Tensor:$result, Tensor:$sum);
}

def FusedMatMulOp : HeavyOp<"fused_matmul", [{
    (`transposed` $transposesLhs^)? $lhs `,`
    (`transposed` $transposesRhs^)? $rhs `scale` $scale
  }], [Product<["getRowAxis"]>]> {
  let summary = "`graph.matmul` of matrices that may be transposed, scaled";
  let arguments = (ins Tensor:$lhs, Tensor:$rhs, UnitAttr:$transposesLhs,
                       UnitAttr:$transposesRhs, RealAttr:$scale);
}

def RotaryOp : HeavyOp<"rotary", "$input `,` $cos `,` $sin"> {
  let summary = "Rotary embedding: `[a, b] * cos + [-b, a] * sin`";
  let description = [{ `a` and `b` are the halves of the last axis. }];
  let arguments = (ins Tensor:$input, Tensor:$cos, Tensor:$sin);
}

def AttentionOp : HeavyOp<"attention", [{
    $query `,` $key `,` $value (`keep` $keep^)? (`bias` $bias^)?
    (`key_scales` $keyScales^)? (`value_scales` $valueScales^)?
  }], [AttrSizedOperandSegments,
       Product<["getFactors", "getNumProducts", "getNumMultiplyAdds"]>]> {
  let summary = "Scaled dot-product attention";
  let description = [{
    ```
    softmax((keep ? query x transpose(key) * scale : fill) + bias) x value
    ```
    The operands are `[batch..., heads, length, size]`. The key and the value
    may have fewer heads, each shared by consecutive heads of the query. With
    `zeroesNaN`, a row whose softmax is NaN has weights of zero, as in PyTorch.
    With a `softcap`, a scaled product `x` becomes `softcap * tanh(x / softcap)`.

    A key or a value that has scales is of i8, and stands for its product with
    them. There is one for each row: `[batch..., heads, length, 1]`.
  }];
  let arguments = (ins Tensor:$query, Tensor:$key, Tensor:$value,
                       Optional<Tensor>:$keep, Optional<Tensor>:$bias,
                       Optional<Tensor>:$keyScales, Optional<Tensor>:$valueScales,
                       RealAttr:$scale, RealAttr:$fill,
                       DefaultValuedAttr<RealAttr, "0">:$softcap,
                       UnitAttr:$zeroesNaN);
}
