#include "lib/Artifact/ConstantData.h"

#include "lib/Artifact/Embedded.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Endian.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

using namespace onnxc;
using Catch::Matchers::ContainsSubstring;

namespace {
struct DataFor {
  explicit DataFor(StringRef triple) : layouts(runtimeFiles(triple).layouts) {}

  RuntimeLayouts layouts;
  llvm::LLVMContext context;
  llvm::Module module{"data", context};
  ConstantData data{module, layouts};
};
} // namespace

TEST_CASE("A record's fields are found by name, in any order") {
  DataFor x86("x86_64-linux-gnu");
  Datum symbol = x86.data.record("onnxc_symbol",
                                 {{"max", 9}, {"position", 3}, {"min", -1}});
  REQUIRE(symbol.bytes.size() == 24);
  const char *bytes = symbol.bytes.data();
  CHECK(llvm::support::endian::read32le(bytes) == 3);
  CHECK(llvm::support::endian::read64le(bytes + 8) == UINT64_MAX);
  CHECK(llvm::support::endian::read64le(bytes + 16) == 9);
}

TEST_CASE("A record has the layout of its target") {
  auto bytesOfFactor = [](StringRef triple) {
    DataFor target(triple);
    return target.data
        .record(
            "onnxc_factor",
            {{"kind", 1}, {"symbol", 0}, {"operands", target.data.string("")}})
        .bytes.size();
  };
  CHECK(bytesOfFactor("aarch64-linux-gnu") == 16);
  CHECK(bytesOfFactor("thumbv7m-none-eabi") == 12);
}

TEST_CASE("A record that disagrees with the runtime is refused") {
  DataFor x86("x86_64-linux-gnu");
  auto symbol = [&](ArrayRef<ConstantData::Field> fields) {
    return x86.data.record("onnxc_symbol", fields);
  };
  CHECK_THROWS_WITH(symbol({{"position", 0}, {"min", 0}}),
                    ContainsSubstring("onnxc_symbol.max has no value"));
  CHECK_THROWS_WITH(symbol({{"index", 0}}),
                    ContainsSubstring("onnxc_symbol has no field 'index'"));
  CHECK_THROWS_WITH(symbol({{"position", INT64_MAX}}),
                    ContainsSubstring("does not fit onnxc_symbol.position"));
  CHECK_THROWS_WITH(symbol({{"position", x86.data.string("")}}),
                    ContainsSubstring("does not fit onnxc_symbol.position"));
  CHECK_THROWS_WITH(x86.data.record("onnxc_nothing", {}),
                    ContainsSubstring("has no struct 'onnxc_nothing'"));
}
