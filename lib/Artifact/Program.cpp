#include "lib/Artifact/Program.h"

#include "lib/Artifact/Descriptor.h"
#include "lib/Artifact/StateTable.h"
#include "lib/Artifact/StepTable.h"
#include "lib/Support/ElementType.h"
#include "lib/Support/WeightBlocks.h"
#include "targets/CPU/Target.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"

#include <map>

namespace onnxc {

static Datum describeStrings(ConstantData &data, ArrayRef<StringRef> strings) {
  auto sorted = llvm::map_to_vector(strings, [](StringRef text) {
    return std::pair(stringNumber(text), text);
  });
  llvm::sort(sorted);
  std::string all;
  Address table = data.array(sorted, [&](auto entry) {
    auto [number, text] = entry;
    size_t offset = all.size();
    all.append(text).push_back(0);
    return data.record(
        "onnxc_known_string",
        {{"number", number}, {"offset", offset}, {"length", text.size()}});
  });
  return data.record("onnxc_known_strings", {{"count", sorted.size()},
                                             {"by_number", table},
                                             {"text", data.string(all)}});
}

static Datum describeWeights(ConstantData &data, llvm::Module &module,
                             const Program &program) {
  const Summary &summary = program.summary;
  const PackedWeights *embedded = program.embeddedWeights;
  return data.record(
      "onnxc_weights",
      {{"embedded",
        embedded && embedded->size() > 0
            ? data.addressOf(program.platform.placeWeights(module, *embedded))
            : Address()},
       {"are_streamed", summary.streamsWeights},
       {"identity", summary.weightsIdentity},
       {"block_bytes", weightsBlockBytes(summary.weightBytes)},
       {"hashes", data.array(summary.weightsHashes, ConstantData::int64)}});
}

/// Of the steps with equal workspace, only the highest can set the arena's
/// size.
static Address describeArenaTops(ConstantData &data, const MemoryMap &memory) {
  std::map<int64_t, int64_t> highest{{0, memory.activations}};
  for (const MemoryMap::Step &step : memory.steps)
    highest[step.workspaceBytes] =
        std::max(highest[step.workspaceBytes], step.workspaceOffset);
  return data.array(llvm::reverse(highest), [&](auto top) {
    return data.record("onnxc_arena_top",
                       {{"offset", top.second}, {"bytes", top.first}});
  });
}

/// A system with no heap gets memory for one context and its state.
static Datum describeStaticHeap(ConstantData &data, llvm::Module &module,
                                const Program &program) {
  if (program.platform.hasHeap)
    return data.zeros("onnxc_static_heap");
  constexpr uint64_t alignment = plan::bufferAlignment;
  const MemoryMap &memory = program.summary.memory;
  uint64_t bytes = llvm::alignTo(memory.contextBytes, alignment) +
                   llvm::alignTo(memory.state + 1, alignment);
  auto *type =
      llvm::ArrayType::get(llvm::Type::getInt8Ty(module.getContext()), bytes);
  auto *heap = new llvm::GlobalVariable(
      module, type, /*isConstant=*/false, llvm::GlobalValue::InternalLinkage,
      llvm::Constant::getNullValue(type), "onnxc.heap");
  heap->setAlignment(llvm::Align(alignment));
  return data.record("onnxc_static_heap",
                     {{"memory", data.addressOf(heap)}, {"bytes", bytes}});
}

static Datum describeDynamicMemory(const ConstantData &data, func::FuncOp model,
                                   const MemoryMap &memory) {
  uint64_t blocks = 0, gpuBlocks = 0;
  for (auto alloc : model.getOps<plan::AllocOp>())
    if (std::optional<uint64_t> block = alloc.getBlock()) {
      uint64_t &count = plan::memoryOf(alloc.getResult()) ? gpuBlocks : blocks;
      count = std::max(count, *block + 1);
    }
  bool mayGrow = blocks > 0;
  model.walk([&](plan::CallOp call) { mayGrow |= plan::usesHeap(call); });
  model.walk(
      [&](plan::WorkspaceOp op) { mayGrow |= dependsOnData(op.getBytes()); });
  return data.record(
      "onnxc_dynamic_memory",
      {{"block_count", blocks},
       {"gpu_block_count", gpuBlocks},
       {"may_grow", mayGrow},
       {"expected_bytes", memory.account.unplanned + memory.generationBytes}});
}

static Address describeInputSymbols(ConstantData &data, const SizeTable &sizes,
                                    const plan::Signature &signature) {
  Shape axes;
  for (const plan::Port &input : signature.inputs)
    llvm::append_range(axes, input.type.getShape());
  return data.array(axes, [&](const Size &size) {
    return ConstantData::int64(
        size.isStatic() ? -1 : sizes.positionOf(*size.asSymbol()));
  });
}

static Address describeGpu(ConstantData &data, const Summary &summary) {
  if (!summary.gpu)
    return {};
  const cuda::DeviceCode &code = summary.gpu->code;
  auto map = [&](const cuda::TensorMap &own) {
    return data.record("onnxc_tensor_map", {{"operand", own.operand},
                                            {"element_bytes", own.elementBytes},
                                            {"lines", own.lines},
                                            {"rank", own.rank},
                                            {"first_size", own.firstSize}});
  };
  auto kernel = [&](const cuda::DeviceCode::Entry &entry) {
    return data.record("onnxc_gpu_kernel",
                       {{"name", data.string(entry.name)},
                        {"threads", entry.threads},
                        {"shared_bytes", entry.sharedBytes},
                        {"maps", data.array(entry.maps, map)},
                        {"map_count", entry.maps.size()}});
  };
  auto fault = [&](StringRef format) {
    return data.pointer(data.string(format));
  };
  constexpr uint64_t cubinAlignment = 16;
  return data.add(data.record(
      "onnxc_gpu_program",
      {{"hooks", data.variable("onnxc_runtime_gpu_hooks")},
       {"architecture", code.gpu.architecture},
       {"is_specific", code.gpu.isSpecific},
       {"ptx", data.blob(code.ptx, 1)},
       {"cubin",
        code.cubin.empty() ? Address() : data.blob(code.cubin, cubinAlignment)},
       {"kernels", data.array(code.kernels, kernel)},
       {"kernel_count", code.kernels.size()},
       {"faults", data.array(code.faults, fault)},
       {"weights_offset", summary.weightBytes - summary.gpu->memory.weights},
       {"is_one_graph", summary.gpu->isOneGraph}}));
}

static Address describeVariants(ConstantData &data, StepTable &steps,
                                ArrayRef<cpu::Machine> machines) {
  std::vector<Datum> variants;
  for (auto [index, machine] : llvm::enumerate(machines)) {
    std::vector<Datum> needs;
    for (const cpu::Machine::Need &need : machine.needs())
      needs.push_back(
          data.record("onnxc_need", {{"feature", data.string(need.feature)},
                                     {"word", need.word},
                                     {"bit", need.bit}}));
    needs.push_back(data.zeros("onnxc_need"));
    variants.push_back(
        data.record("onnxc_variant",
                    {{"cpu", data.string(machine.cpu)},
                     {"kernels", steps.kernelsFor(static_cast<int64_t>(index))},
                     {"needs", data.array(needs)}}));
  }
  variants.push_back(data.zeros("onnxc_variant"));
  return data.array(variants);
}

static Address describeSlots(ConstantData &data, SizeTable &sizes,
                             const SlotTable &slots) {
  return data.array(slots.terms(), [&](const SlotTable::Term &term) {
    return data.record("onnxc_slot_term",
                       {{"slot", term.slot},
                        {"base", term.base},
                        {"is_first", term.isFirst},
                        {"differs_by_sequence", term.differsBySequence},
                        {"size", sizes(term.size)},
                        {"per_thread", sizes(term.perThread)}});
  });
}

static std::vector<Datum> describePieces(const ConstantData &data,
                                         SizeTable &sizes, func::FuncOp model) {
  std::vector<Datum> pieces;
  model.walk([&](plan::PieceOp op) {
    pieces.push_back(
        data.record("onnxc_piece", {{"size", sizes.symbol(op.getSymbol())},
                                    {"units", sizes(op.getUnits())},
                                    {"is_outer", op.getOuter()}}));
  });
  return pieces;
}

static void defineEntry(llvm::Module &module, StringRef name,
                        llvm::Constant *program, uint64_t modelOffset) {
  llvm::IRBuilder<> b(module.getContext());
  auto *entry =
      llvm::Function::Create(llvm::FunctionType::get(b.getPtrTy(), false),
                             llvm::GlobalValue::ExternalLinkage, name, module);
  b.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "", entry));
  b.CreateRet(b.CreateConstGEP1_64(b.getInt8Ty(), program, modelOffset));
}

std::unique_ptr<llvm::Module> describeProgram(const Program &program,
                                              llvm::LLVMContext &context) {
  const Summary &summary = program.summary;
  const plan::Signature &signature = summary.signature;
  const RuntimeLayouts &layouts = program.platform.layouts;
  func::FuncOp model = *ModuleOp(program.plan).getOps<func::FuncOp>().begin();
  auto module = std::make_unique<llvm::Module>("model", context);

  ConstantData data(*module, layouts);
  SizeTable sizes(data, cpu::symbolPositions(model));
  SlotTable slots(model);
  StepTable steps(data, sizes, slots, model);
  std::vector<Datum> pieces = describePieces(data, sizes, model);
  Datum root = data.record(
      "onnxc_program_data",
      {{"model", describeModel(data, program.name, summary, program.machines)},
       {"variants", describeVariants(data, steps, program.machines)},
       {"gpu", describeGpu(data, summary)},
       {"flushes_denormals", summary.flushesDenormals},
       {"symbol_count", sizes.symbolCount()},
       {"input_symbol_count",
        signature.dims.size() + signature.repeatedDims.size()},
       {"input_symbols", describeInputSymbols(data, sizes, signature)},
       {"size_steps", steps.sizeSteps()},
       {"slot_count", slots.size()},
       {"slot_term_count", slots.terms().size()},
       {"slot_terms", describeSlots(data, sizes, slots)},
       {"piece_count", pieces.size()},
       {"pieces", data.array(pieces)},
       {"run_steps", steps.runSteps()},
       {"arena_tops", describeArenaTops(data, summary.memory)},
       {"dynamic", describeDynamicMemory(data, model, summary.memory)},
       {"static_heap", describeStaticHeap(data, *module, program)},
       {"weights", describeWeights(data, *module, program)},
       {"strings", describeStrings(data, summary.strings)},
       {"state", describeState(data, sizes, model, summary)}});
  defineEntry(*module, program.entry(), data.finish("onnxc_program", root),
              layouts["onnxc_program_data"].field("model").offset);
  return module;
}

} // namespace onnxc
