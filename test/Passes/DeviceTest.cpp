// Planning knows a device only through its interface. So it can plan for one
// that this file makes up.

#include "lib/Compiler/Pipeline.h"
#include "mlir/Parser/Parser.h"

#include <catch2/catch_test_macros.hpp>

using namespace onnxc;

namespace {

class NpuMatMul : public Strategy {
public:
  NpuMatMul()
      : Strategy("npu.matmul", graph::MatMulOp::getOperationName(),
                 /*priority=*/10) {}

  std::optional<std::string> whyUnsupported(Operation *) const override {
    return std::nullopt;
  }
  int64_t vectorAxis(Operation *) const override { return 1; }
};

/// An accelerator that has no softmax.
class Npu : public DeviceWith<Strategy> {
public:
  explicit Npu(bool hasOwnMemory) : hasOwnMemory(hasOwnMemory) {
    add(std::make_unique<NpuMatMul>(), /*isWanted=*/nullptr);
  }

  StringRef name() const override { return "npu"; }
  StringRef kind() const override { return "NPU"; }
  bool canRun(Operation *op) const override {
    return !isa<graph::SoftmaxOp>(op);
  }
  bool sharesHostMemory() const override { return !hasOwnMemory; }

private:
  bool hasOwnMemory;
};

using Lines = std::vector<std::string>;

} // namespace

constexpr StringLiteral classifier = R"(
  !t = !graph.tensor<[8, 8], f32>
  func.func @main(%x: !t) -> !t {
    %w = graph.constant dense<1.0> : tensor<8x8xf32> -> !t
    %logits = graph.matmul %x, %w : (!t, !t) -> !t
    %y = graph.softmax %logits along 1 : (!t) -> !t
    return %y : !t
  })";

static std::string describeStep(Operation *step) {
  if (auto transfer = dyn_cast<plan::TransferOp>(step))
    return "transfer to " +
           plan::nameOf(plan::memoryOf(transfer.getTo())).str();
  auto kernel = SymbolTable::lookupNearestSymbolFrom<plan::KernelOp>(
      step, cast<plan::LaunchOp>(step).getKernelAttr());
  return formatv(
      "{0} on {1}",
      plan::strategyOf(plan::findAnchor(kernel.getBody())).getLabel(),
      plan::nameOf(plan::deviceOf(kernel)));
}

/// The warnings of planning, and then the steps of the verified plan.
static Lines planFor(const Device &accelerator) {
  cpu::CpuTarget host(cpu::Machine::describe("x86_64-linux-gnu", "x86-64-v3"));
  Devices devices;
  devices.add(host);
  devices.add(accelerator);

  MLIRContext context(dialectRegistry());
  auto module = parseSourceString<ModuleOp>(classifier, &context);
  REQUIRE(module);
  Lines lines;
  Observer observer;
  observer.verifiesEachPass = true;
  observer.onWarning = [&](StringRef text) { lines.push_back(text.str()); };
  Environment environment;
  runPasses(*module, planningPasses(devices, environment), observer);
  for (Operation *step : plan::launchesIn(module->lookupSymbol("main")))
    lines.push_back(describeStep(step));
  return lines;
}

TEST_CASE("A device that shares the host's memory needs no transfers") {
  CHECK(planFor(Npu(/*hasOwnMemory=*/false)) ==
        Lines{"the CPU runs a node, which the NPU cannot", "npu.matmul on npu",
              "softmax.rows on cpu"});
}

TEST_CASE("Tensors are transferred to and from a device's own memory") {
  // The last transfer is to the caller's buffer, which may be on either device.
  CHECK(planFor(Npu(/*hasOwnMemory=*/true)) ==
        Lines{"the CPU runs a node, which the NPU cannot", "transfer to npu",
              "npu.matmul on npu", "transfer to cpu", "softmax.rows on cpu",
              "transfer to cpu"});
}
