include "dialects/Graph/Base.td"
include "mlir/IR/SymbolInterfaces.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::onnxc::plan";
  let summary = "How a model runs: its kernels, their order and their memory";
  let description = [{
    A plan starts as `plan.group` and `plan.copy` on tensors, and ends as a list
    of `plan.launch` on buffers that each have a place.
  }];
  let dependentDialects = ["::onnxc::graph::GraphDialect"];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
  // Ops.h describes these, and Attributes.cpp verifies them.
  let discardableAttrs = (ins
    "::onnxc::plan::DeviceAttr":$device,
    "::onnxc::plan::StrategyAttr":$strategy,
    "::mlir::DenseI64ArrayAttr":$order,
    "::mlir::TypeAttr":$stored,
    "::onnxc::graph::SizeAttr":$capacity,
    "::mlir::UnitAttr":$output,
    "::onnxc::plan::StateAttr":$state_buffer,
    "::mlir::UnitAttr":$streams_weights,
    "::mlir::UnitAttr":$lockstep,
    "::mlir::UnitAttr":$memory_planned,
    "::mlir::IntegerAttr":$shared_bytes,
    "::mlir::DenseI64ArrayAttr":$tensor_maps,
    "::mlir::ArrayAttr":$faults);
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
}

def DeviceAttr : AttrDef<Plan_Dialect, "Device"> {
  let mnemonic = "device";
  let summary = "An accelerator that ops run on, and whose memory buffers lie in";
  let description = [{
    `#plan.device<"cuda">`. An op or a buffer with no device is the host's. With
    `hostMemory`, the device's kernels work on the host's buffers.
  }];
  let parameters = (ins StringRefParameter<>:$label,
                        DefaultValuedParameter<"bool", "false">:$hostMemory);
  let assemblyFormat = "`<` $label (`,` struct($hostMemory)^)? `>`";
}

def Buffer : TypeDef<Plan_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "buffer";
  let description = [{
    Memory for a tensor of this shape: the host's, or that of a device.
  }];
  let parameters = (ins ShapeParameter:$shape, "::mlir::Type":$elementType,
                        OptionalParameter<"DeviceAttr">:$device);
  let assemblyFormat =
      "`<` $shape `,` $elementType (`,` qualified($device)^)? `>`";
  let genVerifyDecl = 1;
  let builders = [
    TypeBuilderWithInferredContext<(ins "graph::TensorType":$tensor,
                                        CArg<"DeviceAttr", "{}">:$device), [{
      return $_get(tensor.getContext(), tensor.getShape(),
                   tensor.getElementType(), device);
    }]>
  ];
  let extraClassDeclaration = [{
    graph::TensorType getTensor() const {
      return graph::TensorType::get(getShape(), getElementType());
    }
  }];
}

def Workspace : TypeDef<Plan_Dialect, "Workspace"> {
  let mnemonic = "workspace";
  let summary = "workspace";
  let description = [{ Scratch memory for each thread of one launch. }];
}

def VariantsParameter
    : AttrOrTypeParameter<"::onnxc::VariantsByCpu", "named integers"> {
  let cppAccessorType = "const ::onnxc::VariantsByCpu &";
  let parser = "::onnxc::VariantsByCpu::parse($_parser)";
  let printer = "$_self.print($_printer)";
}

def StrategyAttr : AttrDef<Plan_Dialect, "Strategy"> {
  let mnemonic = "strategy";
  let summary = "The strategy chosen for a heavy op, and its variant";
  let description = [{
    ```mlir
    #plan.strategy<"matmul.tiles"(rows = 8, vectors = 2, k_blocks = 1)
                   for "x86-64-v3"(rows = 2, vectors = 4, k_blocks = 1)
                   fast_path <"matmul.vector"(rows = 1, vectors = 2, k_blocks = 1)>>
    ```

    In an artifact for several CPUs, `for` gives the variant of an older CPU
    where it differs. The kernel takes the `fast_path` strategy instead in runs
    whose sizes are within that strategy's limit.
  }];
  let parameters = (ins StringRefParameter<>:$label, VariantsParameter:$variants,
                        OptionalParameter<"StrategyAttr">:$fastPath);
  let assemblyFormat = "`<` $label `` $variants (`fast_path` $fastPath^)? `>`";
}

def PanelsAttr : AttrDef<Plan_Dialect, "Panels"> {
  let mnemonic = "panels";
  let summary = "An axis cut into panels that lie `stride` elements apart";
  let description = [{
    With `streamed` they are in the weights file, and a kernel fetches each into
    its workspace. A `group` is for a kernel that reads single elements of a matrix
    whose packing has so many neighbours along the other axis side by side.
  }];
  let parameters = (ins "int64_t":$axis, "int64_t":$width, "int64_t":$stride,
                        DefaultValuedParameter<"bool", "false">:$streamed,
                        DefaultValuedParameter<"int64_t", "1">:$group);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def LayoutAttr : AttrDef<Plan_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "Where a kernel finds each element of a tensor";
  let description = [{
    An element lies at the sum of its indices times the strides. An index `n`
    along an axis with panels counts `n / width * stride + n % width` instead.
    A tensor of f32 may be `stored` as f16 or bf16.
  }];
  let parameters = (ins ShapeParameter:$strides,
                        OptionalParameter<"PanelsAttr">:$panels,
                        OptionalParameter<"::mlir::Type">:$stored);
  let assemblyFormat =
      "`<` $strides (`,` `panels` `` $panels^)? (`as` $stored^)? `>`";
  let genVerifyDecl = 1;
}

def PackingAttr : AttrDef<Plan_Dialect, "Packing"> {
  let mnemonic = "packing";
  let summary = "How a weight is rearranged as it is written to the artifact";
  let description = [{
    `offset`, `shape` and `strides` pick a view of the stored elements. Its last
    axis is cut into panels of `width`, the last padded with zeros, and it is
    written as `[panel, other axes..., width]`. A `transform` is a matrix with a
    column for each position along the axes before the last two. What is written
    in place of those axes is then its product with them. With a `group`, so
    many neighbours along the last axis but one lie together, innermost.
  }];
  let parameters = (ins "int64_t":$offset, "::mlir::DenseI64ArrayAttr":$shape,
                        "::mlir::DenseI64ArrayAttr":$strides, "int64_t":$width,
                        OptionalParameter<"::mlir::DenseF64ArrayAttr">:$transform,
                        DefaultValuedParameter<"int64_t", "1">:$group);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def EntryAttr : AttrDef<Plan_Dialect, "Entry"> {
  let mnemonic = "entry";
  let summary = "A function that was generated for a kernel, and its work";
  let description = [{
    `cpu` is a position in the artifact's list of CPUs. The work divides into
    `tasks`, and `cycles` estimates all of it. `flops` and `bytes` are for
    profiles. An entry with `unless` is a fast path: it runs in place of the
    general one where that size is zero.
  }];
  let parameters = (ins "int64_t":$cpu, StringRefParameter<>:$function,
                        SizeParameter:$tasks, SizeParameter:$cycles,
                        SizeParameter:$flops, SizeParameter:$bytes,
                        OptionalParameter<"::onnxc::graph::SizeAttr">:$unless);
  let assemblyFormat = "`<` struct(params) `>`";
}

def StateAttr : AttrDef<Plan_Dialect, "State"> {
  let mnemonic = "state";
  let summary = "A tensor that a context keeps from one run to the next";
  let description = [{
    ```mlir
    #plan.state<"past.key": [1, 2, past, 16] to [1, 2, past + seq, 16]
                in !plan.buffer<[1, 2, 2048, 16], f16> along 2>
    ```

    It has the name of the model's input, and its shapes before a run and after
    it. The buffer's type gives its capacity, the type that it is stored in, and
    the device whose memory holds it. The tensor has the strides of the whole
    buffer, so its elements stay in place as it grows.

    A state with an axis is a cache, which runs only append to. One that is
    written `once` gets its value in the first run of a sequence. Any other has
    two buffers: a run reads one and writes the other, and then they swap.

    A run reads only the last `window` old rows of a cache, so its buffer may be
    shorter than its shape. The runtime drops earlier rows, and gives kernels the
    address that the first row would have. If the cache is `trimmed`, the model
    drops them too: the next run finds it no longer than the window.
  }];
  let parameters = (ins StringRefParameter<>:$label, ShapeParameter:$before,
                        ShapeParameter:$after, "BufferType":$buffer,
                        OptionalParameter<"std::optional<int64_t>">:$axis,
                        DefaultValuedParameter<"int64_t", "0">:$window,
                        DefaultValuedParameter<"bool", "false">:$trimmed,
                        DefaultValuedParameter<"bool", "false">:$once);
  let assemblyFormat = [{
    `<` $label `` `:` $before `to` $after `in` qualified($buffer)
    (`along` $axis^)? (`,` struct($window, $trimmed, $once)^)? `>`
  }];
  let genVerifyDecl = 1;
  let genMnemonicAlias = 1;
  let extraClassDeclaration = [{
    bool isCache() const { return getAxis().has_value(); }
    int64_t getNumBuffers() const;
    /// The bytes of one buffer, with the padding that aligns the next.
    int64_t getBufferBytes() const;
    /// The rows that a run appends to a cache.
    Size getNumAdded() const;
    /// The shape that the next run finds.
    Shape getKeptShape() const;
    /// The same cache, with a buffer for this window and some runs more.
    StateAttr withWindow(int64_t window, bool trimmed) const;
  }];
}

class PlanOp<string mnemonic, list<Trait> traits = []>
    : Op<Plan_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
}

// Buffers and weights are declared where every branch and loop sees them.
defvar InModel = HasParent<"::mlir::func::FuncOp">;

//===--- On tensors -------------------------------------------------------===//

def GroupOp : PlanOp<"group", [Pure, IsolatedFromAbove]> {
  let summary = "The graph ops that become one kernel";
  let description = [{
    The body has no views, and at most one heavy op or reduction. `order` lists
    the result's axes from outermost to innermost in memory.
  }];
  let arguments =
      (ins Variadic<Tensor>:$inputs, OptionalAttr<DenseI64ArrayAttr>:$order);
  let results = (outs Tensor:$result);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $inputs (`order` $order^)? $body attr-dict
    `:` functional-type($inputs, $result)
  }];
}

def CopyOp : PlanOp<"copy", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "The same tensor in a buffer of its own, in another order";
  let arguments = (ins Tensor:$input, DenseI64ArrayAttr:$order);
  let results = (outs Tensor:$result);
  let assemblyFormat =
      "$input `order` $order attr-dict `:` qualified(type($result))";
}

def YieldOp : PlanOp<"yield", [Pure, Terminator,
                               ParentOneOf<["GroupOp", "KernelOp"]>]> {
  let summary = "What a group or a kernel computes";
  let arguments = (ins Tensor:$value);
  let assemblyFormat = "$value attr-dict `:` qualified(type($value))";
  let hasVerifier = 0;
}

//===--- Pieces: see split-into-pieces ------------------------------------===//

def PieceOp : PlanOp<"piece", [MemoryEffects<[MemWrite]>]> {
  let summary = "Lets each run choose the size of a loop's pieces";
  let description = [{
    Before the first kernel, the symbol gets as many of the loop's `units` as fit
    the run's memory, and at least its lower bound. An `outer` loop, which may hold
    others, gets its share last.
  }];
  let arguments = (ins SizeAttr:$symbol, SizeAttr:$units, UnitAttr:$outer);
  let assemblyFormat = "(`outer` $outer^)? $symbol `of` $units attr-dict";
}

def PlaceOp : PlanOp<"place", [Pure, HasParent<"graph::LoopOp">]> {
  let summary = "Puts a trip's piece in its place, in a result of the loop";
  let description = [{
    Its only user is the loop's `graph.results`. The trips together fill the result.
  }];
  let arguments = (ins Tensor:$input, AxisAttr:$axis, SizeAttr:$start);
  let results = (outs Tensor:$result);
  let assemblyFormat = [{
    $input `along` $axis `at` $start attr-dict `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    /// The result of the loop.
    ::mlir::Value getWhole();
  }];
}

//===--- State: see State.h -----------------------------------------------===//

def StateReadOp : PlanOp<"state_read", [Pure]> {
  let summary = "The value that a state has when the run starts";
  let description = [{ It copies nothing: kernels read the state's buffer. }];
  let arguments = (ins StateAttr:$state);
  let results = (outs Tensor:$result);
  let assemblyFormat = "qualified($state) attr-dict `->` qualified(type($result))";
}

def StateAppendOp : PlanOp<"state_append", [Pure]> {
  let summary = "A cache, followed along its axis by the inputs";
  let description = [{
    Only the inputs are written, and the result lies in the cache's buffer.
  }];
  let arguments = (ins StateAttr:$state, Variadic<Tensor>:$inputs);
  let results = (outs Tensor:$result);
  let assemblyFormat = [{
    qualified($state) `with` $inputs attr-dict
    `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = [{ int64_t getAxis(); }];
}

def StateReplaceOp
    : PlanOp<"state_replace", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "The input, copied to the second buffer of a state";
  let description = [{
    A state that is written once has one buffer. The runs after the first replace
    it by its own `plan.state_read`, which copies nothing.
  }];
  let arguments = (ins StateAttr:$state, Tensor:$input);
  let results = (outs Tensor:$result);
  let assemblyFormat =
      "qualified($state) `with` $input attr-dict `:` qualified(type($result))";
}

def StateCommitOp : PlanOp<"state_commit", [MemoryEffects<[MemWrite]>, InModel]> {
  let summary = "Makes these the values of the states, if the run succeeds";
  let description = [{
    It has one operand for each state of the model: the result of an append or a
    replacement, or of a `graph.if` whose branches each give such a result.
  }];
  let arguments = (ins Variadic<Tensor>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

//===--- On buffers -------------------------------------------------------===//

def KernelOp : PlanOp<"kernel", [Symbol, IsolatedFromAbove]> {
  let summary = "A group with its layouts fixed; equal groups share one";
  let description = [{
    `layouts` has an entry for each argument of the body, then one for the
    result. `emit-cpu` adds the `entries`. A `sequential` kernel does all its tasks
    in order on one thread, so that its result may overlap its first operand.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name,
                       TypedArrayAttrBase<LayoutAttr, "layouts">:$layouts,
                       OptionalAttr<TypedArrayAttrBase<EntryAttr, "entries">>:$entries,
                       UnitAttr:$sequential);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "(`sequential` $sequential^)? $sym_name $layouts $body attr-dict";
  let extraClassDeclaration = [{
    ::mlir::Value getYielded() {
      return getBody().front().getTerminator()->getOperand(0);
    }
    /// The argument at this position or, after the last, the result.
    ::mlir::Value getTensor(unsigned position) {
      return position < getBody().getNumArguments()
                 ? getBody().getArgument(position) : getYielded();
    }
    LayoutAttr getLayout(unsigned position) {
      return ::mlir::cast<LayoutAttr>(getLayouts()[position]);
    }
  }];
}

def LaunchOp : PlanOp<"launch", [
    AttrSizedOperandSegments, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel, which reads `inputs` and writes `output`";
  let description = [{
    `offsets` says, in elements, where in each buffer the kernel's tensor starts.
    One `batched` launch serves all sequences of a run, even if their lengths
    differ: see `separate-sequences`.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<Buffer>:$inputs,
                       Buffer:$output, SizesAttr:$offsets,
                       Optional<Workspace>:$workspace, UnitAttr:$batched);
  let assemblyFormat = [{
    (`batched` $batched^)? $kernel `(` $inputs `)` `into` $output `at` $offsets (`using` $workspace^)?
    attr-dict `:` (`(` type($inputs)^ `)` `,`)? qualified(type($output))
  }];
  let extraClassDeclaration = [{
    /// The inputs and then the output, as the offsets and the kernel's layouts
    /// list them.
    ::mlir::OperandRange getBuffers() {
      return getOperands().take_front(getInputs().size() + 1);
    }
    /// Null if the launch has no workspace.
    WorkspaceOp getWorkspaceOp();
  }];
}

def DispatchOp : PlanOp<"dispatch"> {
  let summary = "A launch of an accelerator's kernel, once that is emitted and has a number";
  let description = [{
    The kernel takes the buffers, of which it writes the last, and then the
    `sizes`. An `alternative` belongs to the same launch as the dispatch before it,
    and in each run only one of them has blocks.
  }];
  let arguments = (ins I64Attr:$kernel, Variadic<Buffer>:$buffers,
                       SizesAttr:$offsets, SizesAttr:$sizes, SizeAttr:$blocks,
                       UnitAttr:$alternative);
  let assemblyFormat = [{
    (`alternative` $alternative^)? $kernel `(` $buffers `)` $sizes `at` $offsets `on` $blocks attr-dict
    `:` `(` type($buffers) `)`
  }];
}

def TransferOp : PlanOp<"transfer"> {
  let summary = "Copies a whole buffer to one on the other device, or to or from a port";
  let description = [{
    If a model's device has memory of its own, the caller says in each run on which
    device each input and output is, and only transfers touch those.
  }];
  let arguments = (ins Buffer:$from, Buffer:$to);
  let assemblyFormat = [{
    $from `to` $to attr-dict `:` qualified(type($from)) `,` qualified(type($to))
  }];
}

def WorkspaceOp : PlanOp<"workspace"> {
  let summary = "Scratch memory for each thread of the one launch that uses it";
  let description = [{
    It lies in the arena, above the buffers that are alive during that launch. If
    its size depends on data, it has a block of its own instead.
  }];
  let arguments = (ins SizeAttr:$bytes, Variadic<Buffer>:$below);
  let results = (outs Workspace:$result);
  let assemblyFormat = "$bytes (`above` $below^ `:` type($below))? attr-dict";
  let extraClassDeclaration = [{
    LaunchOp getLaunch();
  }];
}

def CallOp : PlanOp<"call"> {
  let summary = "Runs a routine of the runtime on dense tensors";
  let description = [{
    The buffers are those of the inputs and then those of the results, and
    `types` are the tensors that start at `offsets` in them.
  }];
  let arguments = (ins StrAttr:$routine, Variadic<Buffer>:$buffers,
                       SizesAttr:$offsets, TypeArrayAttr:$types,
                       SizesAttr:$parameters, OptionalAttr<StrAttr>:$function);
  let assemblyFormat = [{
    $routine `(` $buffers `)` $parameters `at` $offsets `as` $types attr-dict
    `:` `(` type($buffers) `)`
  }];
}

def BindOp : PlanOp<"bind"> {
  let summary = "`graph.bind` of an element of a buffer";
  let arguments = (ins SizeAttr:$symbol, Buffer:$buffer, SizeAttr:$offset);
  let assemblyFormat = [{
    $symbol `=` $buffer `at` $offset attr-dict `:` qualified(type($buffer))
  }];
}

def ReserveOp : PlanOp<"reserve"> {
  let summary = "Allocates the memory of a buffer whose size depends on data";
  let description = [{ With `keeping`, its contents survive if it has to move. }];
  let arguments = (ins Buffer:$buffer, UnitAttr:$keeping);
  let assemblyFormat =
      "$buffer (`keeping` $keeping^)? attr-dict `:` qualified(type($buffer))";
}

def LoopOp : PlanOp<"loop", [NoTerminator, NoRegionArguments]> {
  let summary = "Repeats a list of steps, while a bool in a buffer holds";
  let arguments =
      (ins SizeAttr:$index, SizeAttr:$limit, Optional<Buffer>:$condition);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $index `below` $limit (`while` $condition^ `:` type($condition))? $body
    attr-dict
  }];
}

def BranchOp : PlanOp<"if", [NoTerminator, NoRegionArguments]> {
  let summary = "Runs one of two lists of steps, by a bool in a buffer";
  let arguments = (ins Buffer:$condition, SizeAttr:$offset);
  let regions = (region SizedRegion<1>:$thenBranch, SizedRegion<1>:$elseBranch);
  let assemblyFormat = [{
    $condition `at` $offset $thenBranch `else` $elseBranch attr-dict
    `:` qualified(type($condition))
  }];
}

def WeightOp : PlanOp<"weight", [Pure, InModel]> {
  let summary = "A constant in the artifact, `offset` bytes into its weights";
  let arguments = (ins ElementsAttr:$value, OptionalAttr<PackingAttr>:$packing,
                       OptionalAttr<I64Attr>:$offset);
  let results = (outs Buffer:$result);
  let assemblyFormat = [{
    $value (`packed` $packing^)? (`at` $offset^)? attr-dict
    `->` qualified(type($result))
  }];
}

def AllocOp : PlanOp<"alloc", [InModel]> {
  let summary = "A buffer in the arena, or in a block that grows";
  let description = [{
    It starts where the highest of the buffers `below` it ends, or at zero. That
    order is fixed at compile time and keeps buffers apart at any sizes; the
    offsets follow from it once the sizes are known. In a finished plan, a buffer
    names each one that lies directly below it at some step.

    A buffer whose size depends on data lies instead in one of the context's
    numbered blocks, which buffers share when their lives do not overlap.

    One that stands in for a `port` is the caller's own buffer in a run where that
    is on the same device.

    With `parts`, a number and the bytes of each, the buffer is large enough to
    give each sequence of a run a part of its own.
  }];
  let arguments = (ins Variadic<Buffer>:$below, OptionalAttr<I64Attr>:$port,
                       OptionalAttr<I64Attr>:$block, OptionalAttr<SizesAttr>:$parts);
  let results = (outs Buffer:$result);
  let assemblyFormat = [{
    (`above` $below^ `:` type($below))? (`for` $port^)? (`in` `block` $block^)?
    (`parts` $parts^)? attr-dict `->` qualified(type($result))
  }];
}
