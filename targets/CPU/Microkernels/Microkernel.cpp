#include "targets/CPU/Microkernels/Microkernel.h"

#include "lib/Support/ElementType.h"
#include "lib/Support/Error.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

namespace onnxc::cpu {

std::string Microkernel::testTriple() const {
  if (isPortable())
    return "";
  if (architecture == llvm::Triple::thumb)
    return "arm-none-eabihf";
  return llvm::Triple::getArchTypeName(architecture).str() +
         (architecture == llvm::Triple::wasm32 ? "" : "-linux-gnu");
}

bool Microkernel::runsOn(const Machine &machine) const {
  return isPortable() ||
         (lanes == machine.lanes &&
          llvm::all_of(features, [&](StringRef f) { return machine.has(f); }) &&
          architecture == llvm::Triple(machine.triple).getArch());
}

bool Microkernel::multiplies(const Factors &factors) const {
  return std::ranges::is_permutation(
             factorTypes, std::array{factors.lhs.type, factors.rhs.type}) &&
         (!isExactFor || isExactFor(factors));
}

int64_t Microkernel::wordBytes() const {
  return kStep * ElementType::find(factorTypes.front())->bytes();
}

int64_t Microkernel::sumBytes() const {
  return ElementType::find(sumType)->bytes();
}

void listMicrokernels(raw_ostream &os) {
  auto nameOf = [](onnxc_type type) { return ElementType::find(type)->name; };
  llvm::json::Array rows;
  for (const Microkernel &row : microkernels()) {
    llvm::json::Object fields{
        {"name", row.name},
        {"factors", {nameOf(row.factorTypes[0]), nameOf(row.factorTypes[1])}},
        {"sum", nameOf(row.sumType)},
        {"k_step", row.kStep},
        {"instruction", row.instruction}};
    if (!row.isPortable()) {
      fields["test_triple"] = row.testTriple();
      fields["test_cpu"] = row.testCpu;
      fields["runs_here"] =
          Machine::describe(row.testTriple(), row.testCpu).runsHere();
    }
    rows.push_back(std::move(fields));
  }
  os << formatv("{0:2}\n", llvm::json::Value(std::move(rows)));
}

//===--- Choosing ---------------------------------------------------------===//

double costOf(const Microkernel &microkernel, const Machine &machine) {
  return microkernel.name == machine.forcedMicrokernel
             ? 0
             : microkernel.cost / static_cast<double>(microkernel.kStep);
}

std::optional<MicrokernelChoice>
chooseMicrokernel(const Machine &machine, const Factors &factors,
                  std::optional<int64_t> kStep, ArrayRef<Microkernel> table) {
  // Several CPUs read one copy of the weights, so its packing must be one that
  // all of them can use.
  auto isPackingPortable = [&](const Microkernel &candidate) {
    return llvm::any_of(table, [&](const Microkernel &other) {
      return other.isPortable() && other.multiplies(factors) &&
             other.kStep == candidate.kStep;
    });
  };

  const Microkernel *best = nullptr;
  for (const Microkernel &candidate : table)
    if (candidate.multiplies(factors) && candidate.runsOn(machine) &&
        (!kStep || (candidate.kStep == *kStep && !candidate.runs.emit)) &&
        (!machine.sharesWeights || isPackingPortable(candidate)) &&
        (!best || costOf(candidate, machine) < costOf(*best, machine)))
      best = &candidate;
  if (!best)
    return std::nullopt;
  return MicrokernelChoice{best, factors};
}

MicrokernelChoice chooseFloatMicrokernel(const Machine &machine) {
  return *chooseMicrokernel(machine, {{ONNXC_FLOAT}, {ONNXC_FLOAT}},
                            /*kStep=*/1);
}

static std::optional<MicrokernelChoice>
ifCheaperThanFloats(const Machine &machine, onnxc_type type,
                    std::optional<int64_t> kStep = std::nullopt) {
  std::optional<MicrokernelChoice> choice =
      chooseMicrokernel(machine, {{type}, {type}}, kStep);
  if (!choice || costOf(**choice, machine) >=
                     costOf(*chooseFloatMicrokernel(machine), machine))
    return std::nullopt;
  return choice;
}

std::optional<MicrokernelChoice>
chooseHalfMicrokernel(const Machine &machine, Type half,
                      std::optional<int64_t> kStep) {
  if (!half || !isHalf(half))
    return std::nullopt;
  return ifCheaperThanFloats(
      machine, half.isF16() ? ONNXC_FLOAT16 : ONNXC_BFLOAT16, kStep);
}

SmallVector<std::string> halfTypesOf(const Machine &machine) {
  SmallVector<std::string> names;
  if (ifCheaperThanFloats(machine, ONNXC_FLOAT16))
    names.emplace_back("f16");
  if (ifCheaperThanFloats(machine, ONNXC_BFLOAT16))
    names.emplace_back("bf16");
  return names;
}

void forceMicrokernel(Machine &machine, StringRef name) {
  SmallVector<StringRef> available;
  for (const Microkernel &microkernel : microkernels())
    if (microkernel.runsOn(machine))
      available.push_back(microkernel.name);
  if (!llvm::is_contained(available, name))
    wrongUsage("{0} has no microkernel '{1}'; it has: {2}", machine.cpu, name,
               llvm::join(available, ", "));
  machine.forcedMicrokernel = name;
}

//===--- Accumulators -----------------------------------------------------===//

void keepLoadsBelow(Kernel &k) {
  if (k.machine.architecture == Architecture::X86 || k.machine.isBare())
    LLVM::FenceOp::create(k, LLVM::AtomicOrdering::acq_rel, "singlethread");
}

static Value zerosOf(Kernel &k, onnxc_type code) {
  Type type = ElementType::find(code)->get(k.getContext());
  return k.vector.spread(isa<FloatType>(type) ? k.real(type, 0)
                                              : k.integer(type, 0));
}

Accumulators::Accumulators(Kernel &k, const MicrokernelChoice &choice,
                           int64_t rows, int64_t vectors)
    : k(k), choice(choice), rows(rows), vectors(vectors),
      zero(zerosOf(k, choice->sumType)), values(rows * vectors, zero) {}

void Accumulators::start() {
  if (choice->emitStart)
    choice->emitStart(*this);
}

void Accumulators::finish() {
  if (choice->emitFinish)
    choice->emitFinish(*this);
}

void Accumulators::addZeroRow() {
  values.append(vectors, zero);
  ++zeroRows;
}

void Accumulators::dropZeroRows() {
  values.truncate(rows * vectors);
  zeroRows = 0;
}

} // namespace onnxc::cpu
