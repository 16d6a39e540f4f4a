include "mlir/Pass/PassBase.td"

class ModelPass<string name> : Pass<name, "::mlir::ModuleOp">;

// lib/Compiler makes these with what they need from it, as Passes.h declares.
class DrivenPass<string name> : ModelPass<name> {
  let constructor = "(see Passes.h)";
}

def InlineAndConvert : DrivenPass<"inline-and-convert"> {
  let summary = "Inline functions, and upgrade each node to the newest opset";
  let description = [{
    A function may import another opset than its caller, and converting a node
    may need the types of its inputs. So one forward walk does both, and infers
    the types as it goes. A node goes up one definition at a time:

    ```mlir
    %y = onnx.node "Unsqueeze" v11 (%x) {axes = array<i64: 0>}
    ```
    becomes
    ```mlir
    %axes = onnx.initializer dense<0> : tensor<1xi64>
    %y = onnx.node "Unsqueeze" v27 (%x, %axes)
    ```

    A standard op with no lowering is inlined from its schema's body, and an If
    whose condition is known becomes its branch. All nodes that are invalid or
    unsupported are reported in one run.
  }];
  let options = [
    Option<"lenient", "lenient", "bool", "false",
           "Leave nodes that cannot be lowered for lower-onnx to refuse">
  ];
}

def LowerOnnx : ModelPass<"lower-onnx"> {
  let summary = "Lower nodes of the newest opset to the graph dialect";
  let description = [{
    Small tensors are evaluated on the way, symbolically where they hold sizes,
    so the arithmetic that feeds a Reshape ends up in the reshape's type.

    A node of f16 or bf16 computes in f32, and the next one takes that result as it
    is. The cast that rounds it stays only where something needs the half itself.
  }];
}

def ChoosePrecision : ModelPass<"choose-precision"> {
  let summary = "Settle the type in which a model's products take their operands";
  let description = [{
    Unless one is given, it is f16 or bf16 if all the products have that as their
    `graph.node_type`, and the device multiplies it. The pass removes those types.
    `narrow-weights` and `narrow-results` then store tensors in that type.
  }];
  let options = [
    Option<"given", "given", "std::string", [{""}], "f32, tf32, f16 or bf16">,
    ListOption<"native", "native", "std::string", "Those of f16 and bf16 that the device multiplies">
  ];
}

def HalveExactWeights : ModelPass<"halve-exact-weights"> {
  let summary = "Store those weights in 16 bits that lose nothing by it";
  let description = [{
    Many language models are trained in bf16 or f16, and exported in f32. Each token
    waits for all weights, so it then takes about half the time, with the same result.
  }];
  let options = [Option<"allowsF16", "allows-f16", "bool", "true", "Whether to try f16 besides bf16">];
}

def NarrowWeights : ModelPass<"narrow-weights"> {
  let summary = "Keep weights and inputs in f16 or bf16, and widen them as they are read";
  let description = [{
    Where the model's precision is one of those, the constants of products and the
    tables of lookups are rounded to it. An op of a node that is to be kept gets
    f32 as its own `graph.precision` instead.
  }];
  let options = [
    ListOption<"kept", "kept", "std::string", "The names of nodes, or globs of them">
  ];
}

def CleanUp : ModelPass<"clean-up"> {
  let summary = "Remove dead code, common subexpressions and repeated checks";
}

def Simplify : DrivenPass<"simplify"> {
  let summary = "Remove ops that change nothing, and find quantized products";
  let description = [{
    `x + 0` and `x * 1` go if the constant is exact, and a pair of casts if the
    type in between holds every value. A product of dequantized operands becomes
    one of their integers, before folding would turn its weights into floats.
  }];
}

def FoldConstants : DrivenPass<"fold-constants"> {
  let summary = "Compute what depends on constants alone";
  let description = [{
    The ops are compiled in their plain form for a CPU without FMA and run, so
    the result is the same on every host. Views stay, as does a result over
    64 KiB that is larger than the constants that it is made of. Halves that are
    only rearranged stay halves. Work and memory have [limits](limits.md#folding),
    past which ops are left to the run.
  }];
}

def Fuse : DrivenPass<"fuse"> {
  let summary = "Replace chains of ops by the fused ops of the EP";
  let description = [{
    ```mlir
    %s = graph.sigmoid %x
    %y = graph.mul %x, %s
    ```
    becomes
    ```mlir
    %y = graph.activate silu %x
    ```
    [providers.md](providers.md#rules) lists the rules.
  }];
}

def ExpandFused : DrivenPass<"expand-fused"> {
  let summary = "Write out the fused ops that the EP lacks";
  let description = [{
    They come from ONNX ops such as LayerNormalization and Gelu.
  }];
}

def LowerForProvider : DrivenPass<"lower-for-provider"> {
  let summary = "Take out of attention what the EP's attention does not do";
  let description = [{
    Packed projections become three. Quantized weights get the EP's accuracy
    level.
  }];
}

def HoistPointwise : ModelPass<"hoist-pointwise"> {
  let summary = "Move pointwise ops above views, to join their producer's kernel";
  let description = [{
    `transpose(matmul(a, b)) * 0.125` becomes `transpose(matmul(a, b) * 0.125)`,
    and a residual is added before the reshape that follows a projection.
  }];
}

def KeepLastToken : ModelPass<"keep-last-token"> {
  let summary = "Give only the last row of a decoder's logits";
  let description = [{
    The logits are the output of that name, or else the first. The products,
    normalizations and pointwise ops that only they need are computed for that row.
  }];
}

def KeepState : ModelPass<"keep-state"> {
  let summary = "Turn the inputs and outputs that --state pairs into state ops";
  let description = [{
    A state whose next value is a concatenation that starts with it is a cache:

    ```mlir
    %present = graph.concat %past, %new along 2
    ```
    becomes
    ```mlir
    %present = plan.state_append #state with %new
    ```

    The concatenation may be in a branch. Another branch may give the new elements
    alone, and then requires that the cache is empty. If the model keeps only the
    end of the concatenation, the cache gets a window.

    Any other state is read by `plan.state_read`, and updated by
    `plan.state_replace`. It is written once if only a branch that starts a cache
    changes it.
  }];
  let options = [
    Option<"stored", "stored", "std::string", [{""}],
           "f16 or bf16, to store caches of f32 in it">
  ];
  let dependentDialects = ["::onnxc::plan::PlanDialect"];
}

def SlideWindows : ModelPass<"slide-windows"> {
  let summary = "Leave out of attention the old keys that its mask hides";
  let description = [{
    If a mask is proved to hide all but the last keys of a cache, attention takes
    a slice of the cache and of the mask. A cache that is read only through such
    slices gets a `window`, and a buffer that is little longer than that.
  }];
}

def QuantizeCaches : ModelPass<"quantize-caches"> {
  let summary = "Store caches as i8, with a scale for each row";
  let description = [{
    The scales are a second state, whose name ends in `.scale`. Attention takes
    both as they are, and any other reader gets their product.
  }];
}

def SplitIntoPieces : ModelPass<"split-into-pieces"> {
  let summary = "Compute large tensors a piece at a time, so that the arena fits some room";
  let description = [{
    A chain of ops is split along an axis that they treat independently, or through
    windows: a batch, tokens, or the rows of an image. A tensor that is too large to
    keep is computed again for each chain that needs it. With static sizes each piece
    gets its own copy of the ops. Otherwise they are in a loop, and each run chooses
    the size of its pieces.
  }];
  let options = [
    Option<"room", "room", "int64_t", "0", "The bytes that the arena should fit, by estimate">,
    Option<"allowsLoops", "allows-loops", "bool", "true", "Whether to split free sizes too">,
    Option<"multiplyAddsPerCycle", "multiply-adds-per-cycle", "int64_t", "16",
           "The speed of the device">,
    Option<"streams", "streams", "bool", "false", "Whether each piece reads its weights from their file">
  ];
}

def RunInStrips : ModelPass<"run-in-strips"> {
  let summary = "Run chains of layers a few rows at a time, so that they fit the cache";
  let description = [{
    It splits only chains that would wait for memory, and that then repeat little
    work. The number of rows must be static. A batch of images is first cut into
    single images or small groups.
  }];
  let options = [
    Option<"above", "above", "int64_t", "0", "The bytes of a tensor that is too large">
  ];
}

def GatherRows : ModelPass<"gather-rows"> {
  let summary = "Read only the wanted rows of a constant table";
  let description = [{
    A map that picks whole rows becomes a call, which can read them from the
    weights file.
  }];
}

def PlaceOnDevices : DrivenPass<"place-on-devices"> {
  let summary = "Mark the ops that run on the accelerator";
  let description = [{
    Routines stay on the host, and so do ops that the device cannot run and small
    tensors that only decide shapes and branches. If the rest does not all fit, the
    device takes one range of the model, from the first product that fits to the
    next op that does not, so that few tensors cross between the devices.
  }];
  let options = [
    Option<"allowance", "allowance", "int64_t", "-1",
           "The bytes that the ops on the device may cost; negative for no limit">,
    Option<"fallback", "fallback", "bool", "true", "Let the host run what the device cannot">
  ];
  let dependentDialects = ["::onnxc::plan::PlanDialect"];
}

def DivideSums : DrivenPass<"divide-sums"> {
  let summary = "Share a long sum with few results among the blocks of a GPU";
  let description = [{
    One kernel makes partial sums, and a second adds them up in a fixed order. That
    is done for small products with a long K, for large reductions, and for the
    attention of one token to a long cache.
  }];
}

def ChooseStrategies : DrivenPass<"choose-strategies"> {
  let summary = "Give each heavy op a strategy of the target, or decompose it";
  let description = [{
    Of the strategies that can run it, the one with the best measured time wins, or
    else the one of highest priority that expects to gain. One that depends on a
    size at run time becomes its fast path. With none, the op is written out in
    the general primitives.
  }];
  let options = [
    Option<"lean", "lean", "bool", "false", "Prefer less memory to more speed">
  ];
}

def GroupKernels : DrivenPass<"group-kernels"> {
  let summary = "Gather ops into the groups that become kernels";
  let description = [{
    A group has at most one heavy op or reduction, the pointwise ops that follow
    it, and, where its strategy allows, those that precede it.
  }];
  let options = [
    Option<"fuse", "fuse", "bool", "true", "Put more than one op in a group">
  ];
  let dependentDialects = ["::onnxc::plan::PlanDialect"];
}

def OrderKernels : ModelPass<"order-kernels"> {
  let summary = "Reorder the groups where that lowers the peak of memory";
}

def AssignLayouts : DrivenPass<"assign-layouts"> {
  let summary = "Choose the order of each result's axes in memory";
  let description = [{
    A `plan.copy` is added where a strategy, a reshape or an output of the model
    needs a layout that its tensor does not have.
  }];
}

def NarrowResults : DrivenPass<"narrow-results"> {
  let summary = "Store what products read and write in the model's precision";
  let description = [{
    This applies on a device that asks for it. A tensor stays f32 if a
    normalization, a routine or the caller reads it.
  }];
  let dependentDialects = ["::onnxc::plan::PlanDialect"];
}

def Bufferize : DrivenPass<"bufferize"> {
  let summary = "Turn groups into launches of kernels on buffers";
  let description = [{
    Views become strides and offsets, constants become weights packed as their
    strategies ask, results become arguments, and equal kernels become one.
    A kernel takes the sizes that depend on data as symbols of its own, such as
    `#p0_0_64`, which are assigned before each launch. A group that only a
    concatenation or an append uses is written straight into that. The buffers of
    the state become the last arguments.
  }];
  let options = [
    Option<"streams", "streams", "bool", "false",
           "Read each weight from its file when it is needed">
  ];
}

def WriteInPlace : ModelPass<"write-in-place"> {
  let summary = "Let a kernel overwrite an input that nothing reads later";
  let description = [{
    The input must have the result's layout, and reach it through pointwise ops
    alone, as the residual of a convolution does.
  }];
}

def OverlapBuffers : DrivenPass<"overlap-buffers"> {
  let summary = "Let a convolution write over the part of its input that it has passed";
  let description = [{
    The two then share a buffer, in which the result starts a little earlier. That
    is done where it lowers the peak, and only for static sizes. The kernel
    becomes `sequential`, so this is for a device with one core.
  }];
}

def SeparateSequences : ModelPass<"separate-sequences"> {
  let summary = "Let sequences of different lengths share a run";
  let description = [{
    In a model with state and a batch, each buffer gets a part for each sequence.
    A launch that does the same to all rows, such as a product by weights, is
    marked as `batched`. The runtime makes each other launch for each sequence,
    with that sequence's own sizes.

    A model that allocates during a run is left as it is. Its sequences then go
    through all steps one after the other.
  }];
}

def PlanMemory : ModelPass<"plan-memory"> {
  let summary = "Give each buffer a place in the arena or among the weights";
  let description = [{
    Buffers that are never alive at the same time share memory, with each
    other and with workspace.
  }];
}
