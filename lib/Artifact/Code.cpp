#include "lib/Artifact/Code.h"

#include "lib/Artifact/Output.h"
#include "lib/Import/File.h"
#include "lib/Support/Error.h"
#include "targets/CPU/Codegen.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Object/ObjectFile.h"

namespace onnxc {

/// Those that LLVM can compile apart from each other, the largest first.
static SmallVector<ModuleOp> kernelModulesOf(const Program &program) {
  ModuleOp plan = program.plan;
  cpu::registerTranslations(*plan.getContext());
  return llvm::to_vector(plan.getOps<ModuleOp>());
}

static std::unique_ptr<llvm::Module>
translateKernels(ModuleOp kernels, const Program &program,
                 const cpu::Machine &machine, llvm::LLVMContext &context) {
  uint32_t statusOffset =
      program.platform.layouts["onnxc_context"].field("status").offset;
  return cpu::translate(kernels, machine, statusOffset, context);
}

static std::string symbolOf(StringRef function, const Program &program) {
  return (program.platform.triple.isOSDarwin() ? "_" : "") + function.str();
}

/// The functions of custom ops share a namespace with the artifact's own.
static void checkCustomFunctions(const Program &program) {
  for (StringRef name : program.summary.customFunctions)
    if (program.platform.provides(symbolOf(name, program)) ||
        name == program.entry() || name == "onnxc_program" ||
        name.starts_with("onnxc_runtime_") ||
        name.starts_with("onnxc_routine_"))
      wrongUsage("a custom op's function cannot be called '{0}'", name);
}

/// Its functions keep the oldest CPU that they were built for, so that they can
/// refuse that one.
static std::unique_ptr<llvm::Module> loadRuntime(const Program &program,
                                                 const cpu::Machine &machine,
                                                 llvm::LLVMContext &context) {
  auto runtime = llvm::cantFail(llvm::parseBitcodeFile(
      {program.platform.runtime.bitcode, "runtime"}, context));
  cpu::retarget(*runtime, machine);
  return runtime;
}

/// The kernels, the data and the runtime. With the data in sight, what the
/// model does not need of the runtime drops out.
static std::unique_ptr<llvm::Module> wholeProgram(const Program &program,
                                                  const cpu::Machine &machine,
                                                  llvm::LLVMContext &context) {
  checkCustomFunctions(program);
  std::unique_ptr<llvm::Module> whole = describeProgram(program, context);
  cpu::retarget(*whole, machine);
  llvm::Linker linker(*whole);
  bool fails = linker.linkInModule(loadRuntime(program, machine, context));
  for (ModuleOp kernels : kernelModulesOf(program))
    fails |= linker.linkInModule(
        translateKernels(kernels, program, machine, context));
  if (fails)
    invalid("internal error: the runtime cannot be linked");
  for (llvm::GlobalObject &global : whole->global_objects()) {
    auto *function = dyn_cast<llvm::Function>(&global);
    bool isExported =
        global.getName() == program.entry() ||
        (function && function->hasFnAttribute("wasm-export-name"));
    if (global.hasExternalLinkage() && !global.isDeclaration() && !isExported)
      global.setLinkage(llvm::GlobalValue::InternalLinkage);
  }
  cpu::optimize(*whole, machine);
  return whole;
}

static std::string compileWhole(const Program &program, cpu::CodeForm form) {
  cpu::Machine machine = cpu::Machine::commonTo(program.machines);
  llvm::LLVMContext context;
  return cpu::generateCode(*wholeProgram(program, machine, context), machine,
                           form);
}

std::string printLLVM(const Program &program) {
  llvm::LLVMContext context;
  std::string text;
  llvm::raw_string_ostream(text) << *wholeProgram(
      program, cpu::Machine::commonTo(program.machines), context);
  return text;
}

std::string printAssembly(const Program &program) {
  return compileWhole(program, cpu::CodeForm::Assembly);
}

/// An object for the data, one for the runtime, and one for each module of
/// kernels. What goes into each does not depend on the number of jobs.
static std::vector<std::string> compileInParallel(const Program &program,
                                                  Jobs jobs) {
  checkCustomFunctions(program);
  cpu::Machine machine = cpu::Machine::commonTo(program.machines);
  SmallVector<ModuleOp> kernels = kernelModulesOf(program);
  std::vector<std::string> objects(2 + kernels.size());
  objects[1] = program.platform.runtime.object;
  jobs.forEach(objects.size(), [&](size_t index) {
    if (!objects[index].empty())
      return;
    llvm::LLVMContext context;
    context.setDiscardValueNames(true);
    std::unique_ptr<llvm::Module> module;
    if (index == 0) {
      module = describeProgram(program, context);
      cpu::retarget(*module, machine);
    } else if (index == 1) {
      module = loadRuntime(program, machine, context);
    } else {
      module = translateKernels(kernels[index - 2], program, machine, context);
      cpu::optimize(*module, machine);
    }
    objects[index] = cpu::generateCode(*module, machine, cpu::CodeForm::Object);
  });
  return objects;
}

/// An artifact needs nothing but its system and its custom ops.
static void checkSelfContained(const Program &program,
                               ArrayRef<std::string> objects) {
  llvm::StringSet<> defined;
  for (StringRef name : program.summary.customFunctions)
    defined.insert(symbolOf(name, program));
  std::vector<std::string> needed;
  for (StringRef object : objects) {
    auto file = llvm::cantFail(
        llvm::object::ObjectFile::createObjectFile({object, "model"}));
    for (const llvm::object::SymbolRef &symbol : file->symbols()) {
      StringRef name = llvm::cantFail(symbol.getName());
      uint32_t flags = llvm::cantFail(symbol.getFlags());
      if (flags & llvm::object::SymbolRef::SF_Undefined)
        needed.push_back(name.str());
      else if (flags & llvm::object::SymbolRef::SF_Global)
        defined.insert(name);
    }
  }
  for (StringRef name : needed)
    if (!name.empty() && !defined.contains(name) &&
        !program.platform.provides(name))
      unsupported("the model needs the C library, for '{0}', and {1} may have "
                  "none that defines it",
                  name, program.platform.triple.str());
}

LinkedProgram::LinkedProgram(const Program &program, const Options &options)
    : program(program), jobs(options.jobs) {
  const Platform &platform = program.platform;
  bool isShared = options.kind == OutputKind::SharedLibrary,
       isLinked = isShared || platform.mergesObjects,
       sizeMatters = platform.triple.isWasm() || !platform.hasHeap;
  std::vector<std::string> objects =
      isLinked && !sizeMatters
          ? compileInParallel(program, jobs)
          : std::vector{compileWhole(program, cpu::CodeForm::Object)};
  checkSelfContained(program, objects);

  TemporaryFolder inputs, outputs;
  job = {.kind = options.kind,
         .inputs = {},
         .entry = program.entry(),
         .allowsUndefined = !program.summary.customFunctions.empty(),
         .output = outputs.path(options.fileName),
         .signature = &program.summary.signature};
  if (!isLinked) {
    linked = std::move(objects.front());
    return;
  }
  for (auto [index, object] : llvm::enumerate(objects))
    job.inputs.push_back(inputs.write(formatv("{0}.o", index).str(), object));
  llvm::append_range(job.inputs, options.libraries);
  platform.link(job);
  linked = asText(readFile(job.output));
  if (isShared)
    for (const Companion &companion : platform.companions)
      companions.emplace_back(
          companion.ending,
          asText(readFile(withExtension(job.output, companion.ending))));
}

void LinkedProgram::writeTo(raw_ostream &os) const {
  program.platform.write(job, linked, program.embeddedWeights, jobs, os);
}

} // namespace onnxc
