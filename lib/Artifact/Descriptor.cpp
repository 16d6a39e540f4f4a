// The structs built here mirror those of include/onnxc/runtime.h, member by
// member; LLVM lays them out as C does.

#include "lib/Artifact/Descriptor.h"

#include "lib/Artifact/Elf.h"
#include "lib/Artifact/Embedded.h"
#include "lib/Artifact/Packing.h"
#include "lib/Artifact/WeightsFile.h"
#include "lib/Support/ElementType.h"
#include "lib/Support/Error.h"
#include "lib/Support/Symbols.h"
#include "onnxc/runtime.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Transforms/IPO/Internalize.h"

namespace onnxc {

using llvm::Constant;

namespace {

/// Builds constant C data.
class Data {
public:
  explicit Data(llvm::Module &module)
      : module(module), b(module.getContext()) {}

  Constant *i32(size_t value) { return b.getInt32(value); }
  Constant *i64(uint64_t value) { return b.getInt64(value); }
  Constant *size(uint64_t value) {
    return b.getIntN(module.getDataLayout().getPointerSizeInBits(), value);
  }
  Constant *null() { return llvm::ConstantPointerNull::get(b.getPtrTy()); }
  static Constant *record(ArrayRef<Constant *> members) {
    return llvm::ConstantStruct::getAnon(members);
  }

  /// A struct that starts with its `struct_size`.
  Constant *sizedRecord(SmallVector<Constant *> members) {
    members.insert(members.begin(), size(0));
    members.front() = size(
        module.getDataLayout().getTypeAllocSize(record(members)->getType()));
    return record(members);
  }

  /// With no name it is private.
  Constant *global(Constant *value, StringRef name = "") {
    return new llvm::GlobalVariable(
        module, value->getType(), /*isConstant=*/true,
        name.empty() ? llvm::GlobalValue::PrivateLinkage
                     : llvm::GlobalValue::ExternalLinkage,
        value, name);
  }
  Constant *external(StringRef name) {
    return module.getOrInsertGlobal(name, b.getInt8Ty());
  }

  Constant *string(StringRef text) {
    Constant *&pointer = strings[text];
    if (!pointer)
      pointer =
          global(llvm::ConstantDataArray::getString(module.getContext(), text));
    return pointer;
  }

  template <typename Range, typename Function>
  Constant *array(const Range &range, Function element) {
    SmallVector<Constant *> elements = llvm::map_to_vector(range, element);
    if (elements.empty())
      return null();
    return global(llvm::ConstantArray::get(
        llvm::ArrayType::get(elements.front()->getType(), elements.size()),
        elements));
  }

private:
  llvm::Module &module;
  llvm::IRBuilder<> b;
  llvm::StringMap<Constant *> strings;
};

} // namespace

static Constant *describeDim(Data &data, const Size &size,
                             ArrayRef<Size> dims) {
  auto limit = [&](double bound) {
    return data.i64(bound >= 0x1p63
                        ? INT64_MAX
                        : static_cast<int64_t>(std::max(bound, 0.0)));
  };
  Size shown = withDeclaredNames(size);
  const Size *dim = llvm::find(dims, shown);
  return Data::record({size.isStatic()       ? data.null()
                       : dependsOnData(size) ? data.string("?")
                       : shown.asSymbol() ? data.string(shown.asSymbol()->name)
                       : shown.isStatic()
                           ? data.string(formatv("{0}", size).str())
                           : data.string(formatv("{0}", shown).str()),
                       limit(size.bounds().lo), limit(size.bounds().hi),
                       data.i64(dim != dims.end() ? dim - dims.begin() : -1)});
}

/// `type` is the port's tensor, or an item of a container: see ContainerType.
static Constant *describePort(Data &data, StringRef name, Type type,
                              graph::ContainerType container,
                              ArrayRef<Size> dims) {
  if (!type)
    return data.null();
  Size unknown = Size::symbol(std::string(1, runTimeMark));
  std::optional<Shape> shape;
  if (auto tensor = dyn_cast<TensorType>(type))
    shape.emplace(tensor.getShape());
  else if (container)
    shape = Shape{unknown};
  else if (auto ranked = dyn_cast<RankedTensorType>(type))
    shape = llvm::map_to_vector(ranked.getShape(), [&](int64_t size) {
      return size < 0 ? unknown : size;
    });

  auto inner = [&](Type item) {
    return describePort(data, name, item,
                        dyn_cast_or_null<graph::ContainerType>(item), dims);
  };
  return data.global(Data::record(
      {data.string(name),
       data.i32(container ? llvm::to_underlying(container.getKind())
                          : ONNXC_TENSOR),
       data.i32(
           ElementType::find(innermostElement(container ? container : type))
               ->code),
       data.i32(shape ? shape->size() : -1),
       data.array(
           shape.value_or(Shape()),
           [&](const Size &size) { return describeDim(data, size, dims); }),
       inner(container ? container.getItem() : nullptr),
       inner(container ? container.getKey() : nullptr)}));
}

static Constant *describeMetadata(Data &data, const Metadata &metadata) {
  auto text = [&](StringRef bytes) {
    return Data::record({data.string(bytes), data.size(bytes.size())});
  };
  return data.global(data.sizedRecord(
      {text(metadata.producerName), text(metadata.producerVersion),
       text(metadata.domain), text(metadata.description),
       text(metadata.graphName), text(metadata.graphDescription),
       data.i64(metadata.version.value_or(ONNXC_NO_VERSION)),
       data.size(metadata.properties.size()),
       data.array(metadata.properties, [&](const auto &property) {
         return Data::record({text(property.first), text(property.second)});
       })}));
}

static Constant *describeModel(Data &data, StringRef name,
                               const Summary &summary,
                               ArrayRef<cpu::Machine> machines) {
  const plan::Signature &signature = summary.signature;
  const std::optional<Summary::Device> &gpu = summary.gpu;
  auto dim = [&](const Size &size) {
    return describeDim(data, size, signature.dims);
  };
  auto port = [&](const plan::Port &port) {
    return describePort(data, port.name,
                        port.unranked ? Type(port.unranked) : Type(port.type),
                        port.container, signature.dims);
  };
  auto launch = [&](const Summary::Launch &launch) {
    return data.global(Data::record(
        {data.string(launch.kernel), data.string(launch.strategy),
         data.i32(launch.nodes.size()),
         data.array(launch.nodes,
                    [&](StringRef node) { return data.string(node); }),
         data.i32(launch.device ? ONNXC_CUDA : ONNXC_CPU)}));
  };

  SmallVector<Constant *> members{
      data.i32(ONNXC_ABI_VERSION),
      data.external("onnxc_runtime_functions"),
      data.string(name),
      data.string(ONNXC_VERSION),
      data.string(machines.front().triple),
      data.string(namesOf(machines)),
      data.i32(signature.inputs.size()),
      data.i32(signature.outputs.size()),
      data.i32(signature.dims.size()),
      data.i32(summary.launches.size()),
      data.array(signature.inputs, port),
      data.array(signature.outputs, port),
      data.array(signature.dims, dim),
      data.array(summary.launches, launch),
      data.i64(summary.weightBytes),
      data.i64(summary.activationBytes),
      data.i64(summary.workspaceBytes),
      data.i64(plan::bufferAlignment),
      data.i64(summary.memory.budget.value_or(0)),
      data.i64(summary.memory.weights + summary.memory.state +
               summary.memory.contextBytes),
      data.i64(threadBytes),
      summary.weightsFile.empty() ? data.null()
                                  : data.string(summary.weightsFile),
      gpu ? data.string(gpu->code.gpu.name()) : data.null(),
      data.i64(gpu ? gpu->memory.budget.value_or(0) : 0),
      data.i64(gpu ? gpu->memory.weights + gpu->memory.runtime : 0),
      data.i64(!gpu                         ? 0
               : gpu->memory.isArenaBounded ? gpu->memory.activations
                                            : ONNXC_UNBOUNDED),
      data.i32(signature.state.size()),
      data.array(signature.state, port),
      data.i64(summary.memory.state),
      describeMetadata(data, summary.metadata)};
  return data.global(data.sizedRecord(members), "onnxc_program_model");
}

static void describeStrings(Data &data, ArrayRef<StringRef> strings) {
  auto sorted = llvm::map_to_vector(strings, [](StringRef text) {
    return std::pair(stringNumber(text), text);
  });
  llvm::sort(sorted);
  std::string all;
  Constant *table = data.array(sorted, [&](auto entry) {
    size_t offset = all.size();
    all.append(entry.second).push_back(0);
    return Data::record({data.i64(entry.first), data.i64(offset),
                         data.i64(entry.second.size())});
  });
  data.global(data.i64(sorted.size()), "onnxc_program_string_count");
  data.global(table, "onnxc_program_strings");
  data.global(data.string(all), "onnxc_program_text");
}

static void describeMemory(Data &data, const Summary &summary) {
  // Of the steps with equal workspace, only the highest can set the arena's
  // size.
  std::map<int64_t, int64_t> highest{{0, summary.memory.activations}};
  for (const MemoryMap::Step &step : summary.memory.steps)
    highest[step.workspaceBytes] =
        std::max(highest[step.workspaceBytes], step.workspaceOffset);
  data.global(data.array(llvm::reverse(highest),
                         [&](auto top) {
                           return Data::record(
                               {data.i64(top.second), data.i64(top.first)});
                         }),
              "onnxc_program_tops");
  data.global(data.i64(summary.memory.account.unplanned),
              "onnxc_program_unplanned_bytes");
  data.global(data.i64(summary.weightsIdentity),
              "onnxc_program_weights_identity");
  data.global(data.i64(weightsBlockBytes(summary.weightBytes)),
              "onnxc_program_weights_block_bytes");
  data.global(data.array(summary.weightsHashes,
                         [&](uint64_t hash) { return data.i64(hash); }),
              "onnxc_program_weights_hashes");
  data.global(data.i64(summary.streamsWeights),
              "onnxc_program_streams_weights");
}

static void describeInputSymbols(Data &data, const plan::Signature &signature) {
  Shape symbols(signature.dims), axes;
  llvm::append_range(symbols, signature.repeatedDims);
  for (const plan::Port &input : signature.inputs)
    llvm::append_range(axes, input.type.getShape());
  data.global(data.i64(symbols.size()), "onnxc_program_input_symbol_count");
  data.global(data.array(axes,
                         [&](const Size &size) {
                           return data.i64(size.isStatic()
                                               ? -1
                                               : llvm::find(symbols, size) -
                                                     symbols.begin());
                         }),
              "onnxc_program_input_symbols");
}

static void describeState(Data &data, const plan::Signature &signature) {
  int64_t offset = 0;
  data.global(
      data.array(signature.state,
                 [&](const plan::KeptTensor &kept) {
                   int64_t first = offset,
                           second =
                               first + (kept.isAppended ? 0 : kept.roomBytes());
                   offset = second + kept.roomBytes();
                   return Data::record({data.i64(first), data.i64(second)});
                 }),
      "onnxc_program_rooms");
  data.global(data.array(signature.dims,
                         [&](const Size &dim) {
                           return data.i64(signature.after(dim) != dim);
                         }),
              "onnxc_program_is_length");
}

/// An `onnxc_gpu_program`.
static Constant *describeGpu(Data &data, const Summary::Device &gpu,
                             uint64_t weightBytes) {
  const cuda::DeviceCode &code = gpu.code;
  auto kernel = [&](const cuda::DeviceCode::Entry &entry) {
    return Data::record({data.string(entry.name), data.i64(entry.threads),
                         data.i64(entry.sharedBytes)});
  };
  auto *cubin = code.cubin.empty()
                    ? nullptr
                    : cast<llvm::GlobalVariable>(data.string(code.cubin));
  if (cubin)
    cubin->setAlignment(llvm::Align(16));
  return data.global(Data::record(
      {data.external("onnxc_runtime_gpu_hooks"),
       data.i64(code.gpu.architecture), data.string(code.ptx),
       cubin ? cubin : data.null(), data.array(code.kernels, kernel),
       data.i64(code.kernels.size()),
       data.array(code.faults,
                  [&](StringRef format) { return data.string(format); }),
       data.i64(weightBytes - gpu.memory.weights), data.i64(gpu.isOneGraph)}));
}

/// Each list ends with a record of zeros.
static void describeVariants(Data &data, llvm::Module &module,
                             ArrayRef<cpu::Machine> machines) {
  auto ended = [&](SmallVector<Constant *> records, Constant *example) {
    records.push_back(Constant::getNullValue(example->getType()));
    return data.array(records, std::identity());
  };
  auto need = [&](const cpu::Machine::Need &need) {
    return Data::record(
        {data.string(need.feature), data.i32(need.word), data.i32(need.bit)});
  };
  SmallVector<Constant *> variants;
  for (auto [index, machine] : llvm::enumerate(machines))
    variants.push_back(Data::record(
        {data.string(machine.cpu),
         module.getFunction(cpu::runFunction.str() + cpu::suffixFor(index)),
         ended(llvm::map_to_vector(machine.needs(), need), need({"", 0, 0}))}));
  data.global(ended(variants, variants.front()), "onnxc_program_variants");
}

/// What lib/Runtime/Systems/Bare.c has in place of a heap.
static void reserveContext(Data &data, llvm::Module &module,
                           const MemoryMap &memory) {
  constexpr uint64_t alignment = plan::bufferAlignment;
  uint64_t bytes = llvm::alignTo(memory.contextBytes, alignment) +
                   llvm::alignTo(memory.state + 1, alignment);
  auto *reserve = cast<llvm::GlobalVariable>(
      data.global(Constant::getNullValue(llvm::ArrayType::get(
                      llvm::Type::getInt8Ty(module.getContext()), bytes)),
                  "onnxc_program_reserve"));
  reserve->setConstant(false);
  reserve->setAlignment(llvm::Align(alignment));
  data.global(data.i64(bytes), "onnxc_program_reserve_bytes");
}

/// A section that takes no room in the file until `writeWithWeights` fills it.
/// For firmware they are a constant like any other, which every linker script
/// puts into flash.
static Constant *reserveWeights(Data &data, llvm::Module &module,
                                const Summary &summary,
                                const cpu::Machine &machine) {
  uint64_t bytes = summary.embeddedBytes();
  if (bytes == 0)
    return data.null();
  if (machine.isBare()) {
    std::string content;
    llvm::raw_string_ostream os(content);
    PackedWeights(summary).writeTo(os, Jobs{1});
    auto *weights = cast<llvm::GlobalVariable>(data.string(content));
    weights->setAlignment(llvm::Align(plan::bufferAlignment));
    return weights;
  }
  // Only x86-64 has a flag for large sections.
  module.appendModuleInlineAsm(
      formatv(".pushsection {0},\"{1}\",@nobits\n"
              ".balign {2}\n"
              "onnxc.weights: .zero {3}\n"
              ".popsection",
              weightsSection,
              machine.architecture == cpu::Architecture::X86 ? "al" : "a",
              pageSize(machine.architecture == cpu::Architecture::Arm64), bytes)
          .str());
  return data.external("onnxc.weights");
}

std::unique_ptr<llvm::Module> completeProgram(ModuleOp module, StringRef name,
                                              const Summary &summary,
                                              ArrayRef<cpu::Machine> machines,
                                              llvm::LLVMContext &context) {
  cpu::Machine machine = cpu::Machine::commonTo(machines);
  std::unique_ptr<llvm::Module> result =
      cpu::translate(module, machine, context);
  llvm::Module &program = *result;
  ArrayRef<int64_t> counts =
      module->getAttrOfType<DenseI64ArrayAttr>(cpu::countsAttr);
  Data data(program);
  Constant *model = describeModel(data, name, summary, machines);
  describeVariants(data, program, machines);
  data.global(llvm::ConstantDataArray::get(context, counts),
              "onnxc_program_counts");
  describeStrings(data, summary.strings);
  describeMemory(data, summary);
  describeInputSymbols(data, summary.signature);
  describeState(data, summary.signature);
  data.global(data.i64(summary.modelIdentity), "onnxc_program_model_identity");
  data.global(data.i64(summary.flushesDenormals),
              "onnxc_program_flushes_denormals");
  data.global(summary.gpu ? describeGpu(data, *summary.gpu, summary.weightBytes)
                          : data.null(),
              "onnxc_program_gpu");
  data.global(reserveWeights(data, program, summary, machine),
              "onnxc_program_weights");

  auto runtime = llvm::cantFail(llvm::parseBitcodeFile(
      llvm::MemoryBufferRef(runtimeBitcode(machine.triple), "runtime"),
      program.getContext()));
  // Elsewhere the runtime is for the oldest CPU, so that it can refuse that
  // one.
  if (machine.isBare()) {
    cpu::adopt(*runtime, machine);
    reserveContext(data, program, summary.memory);
  }
  std::string entryName = (name + "_model").str();
  auto *entry = llvm::Function::Create(
      llvm::FunctionType::get(model->getType(), false),
      llvm::GlobalValue::ExternalLinkage, "onnxc.entry", program);
  entry->setDoesNotThrow();
  llvm::IRBuilder<>(llvm::BasicBlock::Create(program.getContext(), "", entry))
      .CreateRet(model);
  if (llvm::Linker::linkModules(program, std::move(runtime)))
    invalid("internal error: the runtime cannot be linked");
  llvm::internalizeModule(
      program, [&](const llvm::GlobalValue &value) { return &value == entry; });

  auto publish = [&](llvm::GlobalValue *value, StringRef wanted) {
    llvm::GlobalValue *namesake = program.getNamedValue(wanted);
    if (namesake && !namesake->hasLocalLinkage())
      wrongUsage("a custom op's function cannot be called '{0}'", wanted);
    if (namesake)
      namesake->setName("");
    value->setName(wanted);
  };
  publish(entry, entryName);
  for (const std::string &function : summary.customFunctions)
    publish(program.getFunction((cpu::customOpPrefix + function).str()),
            function);
  cpu::optimize(program, machine);
  return result;
}

} // namespace onnxc
