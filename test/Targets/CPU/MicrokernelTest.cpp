#include "targets/CPU/Microkernels/Microkernel.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>

using namespace onnxc;
using namespace onnxc::cpu;

static Machine x86Machine(StringRef cpu) {
  return Machine::describe("x86_64-linux-gnu", cpu);
}

static std::string
chosenForBytes(const Machine &machine, int64_t unsignedBound,
               int64_t signedBound,
               ArrayRef<Microkernel> table = microkernels()) {
  Factors factors{{ONNXC_UINT8, unsignedBound}, {ONNXC_INT8, signedBound}};
  return (*chooseMicrokernel(machine, factors, std::nullopt, table))
      ->name.str();
}

TEST_CASE("An artifact checks each feature that a microkernel needs") {
  Microkernel row = GENERATE(from_range(microkernels()));
  CAPTURE(row.name.str());
  Machine machine = Machine::describe(row.testTriple(), row.testCpu);
  CHECK(row.runsOn(machine));
  if (machine.isBare()) // Firmware is built for one chip, and checks nothing.
    return;
  for (StringRef feature : row.features)
    CHECK(llvm::any_of(machine.needs(), [&](const Machine::Need &need) {
      return need.feature == feature;
    }));
}

TEST_CASE("The cheapest microkernel that is exact is chosen") {
  CHECK(chosenForBytes(x86Machine("x86-64-v3"), 255, 64) ==
        "x86.pmaddubsw.256");
  CHECK(chosenForBytes(x86Machine("x86-64-v3"), 255, 65) == "x86.pmaddwd.256");
  CHECK(chosenForBytes(x86Machine("alderlake"), 255, 64) == "x86.vnni.256");
  CHECK(chosenForBytes(x86Machine("znver4"), 255, 128) == "x86.vnni.512");
  // It has vectors of 256 bits, but no integer instructions that wide.
  CHECK(chosenForBytes(x86Machine("sandybridge"), 255, 64) == "widened-bytes");

  Machine arm = Machine::describe("aarch64-linux-gnu", "cortex-a76");
  CHECK(chosenForBytes(arm, 127, 128) == "arm.sdot");
  CHECK(chosenForBytes(arm, 128, 128) == "arm.sdot.offset");
}

TEST_CASE("Types that are not in the table have no microkernel") {
  CHECK(!chooseMicrokernel(x86Machine("x86-64-v3"),
                           {{ONNXC_INT64}, {ONNXC_INT64}}));
}

TEST_CASE("CPUs that share weights keep to a packing that all can read") {
  std::vector<Microkernel> table = microkernels();
  for (Microkernel &row : table)
    if (row.name == "x86.vnni.256")
      row.kStep = 8;
  CHECK(chosenForBytes(x86Machine("alderlake"), 255, 128, table) ==
        "x86.vnni.256");
  Machine newest =
      Machine::describeAll("x86_64-linux-gnu", "alderlake,x86-64-v3").front();
  CHECK(chosenForBytes(newest, 255, 128, table) == "x86.pmaddwd.256");
}
