// The instructions that code for a machine may use, and how to ask for them.

#include "targets/CPU/Machine.h"

namespace onnxc::cpu {

using Need = Machine::Need;

/// LLVM uses the extensions that are left out only for intrinsics that no
/// kernel has.
ArrayRef<Need> Machine::extensionsOf(Architecture architecture) {
  enum : uint8_t {
    Basic,
    Newer,
    Newer2,
    Newer3,
    Newest,
    Amd,
    SavedState,
    Newest2,
    Avx10,
    Permission
  };
  static constexpr Need x86[] = {
      {"sse3", Basic, 0},
      {"ssse3", Basic, 9},
      {"sse4.1", Basic, 19},
      {"sse4.2", Basic, 20},
      {"popcnt", Basic, 23},
      {"avx", Basic, 28},
      {"avx", SavedState, 2},
      {"avx2", Newer, 5},
      {"fma", Basic, 12},
      {"f16c", Basic, 29},
      {"movbe", Basic, 22},
      {"bmi", Newer, 3},
      {"bmi2", Newer, 8},
      {"sahf", Amd, 0},
      {"lzcnt", Amd, 5},
      {"sse4a", Amd, 6},
      {"xop", Amd, 11},
      {"fma4", Amd, 16},
      {"tbm", Amd, 21},
      {"gfni", Newer2, 8},
      {"avxvnni", Newest, 4},
      {"avxifma", Newest, 23},
      {"avx512f", Newer, 16},
      {"avx512f", SavedState, 7},
      {"avx512dq", Newer, 17},
      {"avx512ifma", Newer, 21},
      {"avx512cd", Newer, 28},
      {"avx512bw", Newer, 30},
      {"avx512vl", Newer, 31},
      {"avx512vbmi", Newer2, 1},
      {"avx512vbmi2", Newer2, 6},
      {"avx512vnni", Newer2, 11},
      {"avx512bitalg", Newer2, 12},
      {"avx512vpopcntdq", Newer2, 14},
      {"avx512fp16", Newer3, 23},
      {"avx512bf16", Newest, 5},
      {"avxvnniint8", Newest2, 4},
      {"avxneconvert", Newest2, 5},
      {"avxvnniint16", Newest2, 10},
      {"avx10.2-256", Avx10, 2},
      {"amx-bf16", Newer3, 22},
      {"amx-int8", Newer3, 25},
      {"amx-tile", Newer3, 24},
      {"amx-tile", SavedState, 18},
      {"amx-tile", Permission, 0},
      // The parts of APX, for which a processor has one bit.
      {"egpr", Newest2, 21},
      {"egpr", SavedState, 19},
      {"ccmp", Newest2, 21},
      {"cf", Newest2, 21},
      {"ndd", Newest2, 21},
      {"nf", Newest2, 21},
      {"ppx", Newest2, 21},
      {"push2pop2", Newest2, 21},
      {"zu", Newest2, 21},
  };
  // As Linux has them. Other systems are asked by the names.
  enum : uint8_t { Hwcap, Hwcap2, Hwprobe };
  static constexpr Need arm[] = {
      {"fullfp16", Hwcap, 10},    {"rdm", Hwcap, 12},
      {"dotprod", Hwcap, 20},     {"sve", Hwcap, 22},
      {"sve2", Hwcap2, 1},        {"i8mm", Hwcap2, 13},
      {"bf16", Hwcap2, 14},       {"mops", Hwcap2, 43},
      {"complxnum", Hwcap, 14},   {"sha3", Hwcap, 17},
      {"fp16fml", Hwcap, 23},     {"cmpbr", Hwcap, 33},
      {"fprcvt", Hwcap, 34},      {"fptoint", Hwcap2, 8},
      {"cssc", Hwcap2, 34},       {"sve2p1", Hwcap2, 36},
      {"sve-b16b16", Hwcap2, 45}, {"faminmax", Hwcap2, 50},
  };
  static constexpr Need riscv[] = {
      {"v", Hwcap, 'v' - 'a'},  {"zba", Hwprobe, 3},
      {"zbb", Hwprobe, 4},      {"zbs", Hwprobe, 5},
      {"zbkb", Hwprobe, 8},     {"zvbb", Hwprobe, 17},
      {"zvkb", Hwprobe, 19},    {"zfh", Hwprobe, 27},
      {"zfhmin", Hwprobe, 28},  {"zvfh", Hwprobe, 30},
      {"zvfhmin", Hwprobe, 31}, {"zfa", Hwprobe, 32},
      {"zicond", Hwprobe, 35},  {"zcb", Hwprobe, 44},
  };
  static constexpr Need arm32[] = {
      {"neon", Hwcap, 12}, {"vfp4", Hwcap, 16}, {"hwdiv-arm", Hwcap, 17}};
  static constexpr Need wasm[] = {{"relaxed-simd", 0, 0}};
  switch (architecture) {
  case Architecture::X86:
    return x86;
  case Architecture::Arm64:
    return arm;
  case Architecture::Arm32:
    return arm32;
  case Architecture::Wasm:
    return wasm;
  case Architecture::RiscV:
    return riscv;
  case Architecture::CortexM:
    return {};
  }
  llvm_unreachable("unknown architecture");
}

SmallVector<Need> Machine::needs() const {
  return llvm::filter_to_vector(
      extensionsOf(architecture),
      [&](const Need &need) { return has(need.feature); });
}

} // namespace onnxc::cpu
