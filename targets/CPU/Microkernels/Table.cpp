// The table of microkernels. test/Models/test_microkernels.py tests each row.

#include "targets/CPU/Microkernels/Microkernel.h"

namespace onnxc::cpu {

extern const InstructionFamily floatFma, doubleFma, widenedBytes, x86Pmaddwd,
    x86Pmaddubsw, x86Vnni, armSdot, armSdotWithOffset;

ArrayRef<Microkernel> microkernels() {
  constexpr auto x86 = llvm::Triple::x86_64, arm = llvm::Triple::aarch64;
  // clang-format off
  static const Microkernel table[] = {
    // family           name                 arch lanes features        test CPU
    {floatFma,          "fma"},
    {doubleFma,         "fma.double"},
    {widenedBytes,      "widened-bytes"},
    {x86Pmaddwd,        "x86.pmaddwd.128",   x86,  4,   {"ssse3"},      "x86-64-v2"},
    {x86Pmaddwd,        "x86.pmaddwd.256",   x86,  8,   {"avx2"},       "x86-64-v3"},
    {x86Pmaddwd,        "x86.pmaddwd.512",   x86, 16,   {"avx512bw"},   "x86-64-v4"},
    {x86Pmaddubsw,      "x86.pmaddubsw.128", x86,  4,   {"ssse3"},      "x86-64-v2"},
    {x86Pmaddubsw,      "x86.pmaddubsw.256", x86,  8,   {"avx2"},       "x86-64-v3"},
    {x86Pmaddubsw,      "x86.pmaddubsw.512", x86, 16,   {"avx512bw"},   "x86-64-v4"},
    {x86Vnni,           "x86.vnni.256",      x86,  8,   {"avxvnni"},    "alderlake"},
    {x86Vnni,           "x86.vnni.512",      x86, 16,   {"avx512vnni"}, "cascadelake"},
    {armSdot,           "arm.sdot",          arm,  4,   {"dotprod"},    "cortex-a76"},
    {armSdotWithOffset, "arm.sdot.offset",   arm,  4,   {"dotprod"},    "cortex-a76"},
  };
  // clang-format on
  return table;
}

} // namespace onnxc::cpu
