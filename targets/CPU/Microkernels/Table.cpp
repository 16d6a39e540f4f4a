// The table of microkernels. test/Models/test_microkernels.py tests each row.

#include "targets/CPU/Microkernels/Microkernel.h"

namespace onnxc::cpu {

extern const InstructionFamily floatFma, doubleFma, widenedBytes, widenedBf16,
    amxModelBytes, amxModelBf16, x86Pmaddwd, x86WideRows, x86Int16,
    x86Pmaddubsw, x86Vnni, x86Bf16, x86AmxBytes, x86AmxBf16, armSdot,
    armSdotWithOffset, armUsdot, armUsmmla, armBfdot, armBfmmla, armFmlal,
    armSmlad, heliumVmla, wasmDot, wasmRelaxedDot, wasmRelaxedMadd;

ArrayRef<Microkernel> microkernels() {
  constexpr auto x86 = llvm::Triple::x86_64, arm = llvm::Triple::aarch64,
                 thumb = llvm::Triple::thumb, wasm = llvm::Triple::wasm32;
  // clang-format off
  static const Microkernel table[] = {
    // family           name                 arch lanes features        test CPU
    {floatFma,          "fma"},
    {doubleFma,         "fma.double"},
    {widenedBytes,      "widened-bytes"},
    {widenedBf16,       "widened-bf16"},
    {amxModelBytes,     "amx-model.int8"},
    {amxModelBf16,      "amx-model.bf16"},
    {x86Pmaddwd,        "x86.pmaddwd.128",   x86,  4,   {"ssse3"},      "x86-64-v2"},
    {x86Pmaddwd,        "x86.pmaddwd.256",   x86,  8,   {"avx2"},       "x86-64-v3"},
    {x86Pmaddwd,        "x86.pmaddwd.512",   x86, 16,   {"avx512bw"},   "x86-64-v4"},
    {x86WideRows,       "x86.wide-rows.256", x86,  8,   {"avx2"},       "x86-64-v3"},
    {x86WideRows,       "x86.wide-rows.512", x86, 16,   {"avx512bw"},   "x86-64-v4"},
    {x86Int16,          "x86.int16.256",     x86,  8,   {"avx2"},       "x86-64-v3"},
    {x86Int16,          "x86.int16.512",     x86, 16,   {"avx512bw"},   "x86-64-v4"},
    {x86Pmaddubsw,      "x86.pmaddubsw.128", x86,  4,   {"ssse3"},      "x86-64-v2"},
    {x86Pmaddubsw,      "x86.pmaddubsw.256", x86,  8,   {"avx2"},       "x86-64-v3"},
    {x86Pmaddubsw,      "x86.pmaddubsw.512", x86, 16,   {"avx512bw"},   "x86-64-v4"},
    {x86Vnni,           "x86.vnni.256",      x86,  8,   {"avxvnni"},    "alderlake"},
    {x86Vnni,           "x86.vnni.512",      x86, 16,   {"avx512vnni"}, "cascadelake"},
    {x86Bf16,           "x86.bf16.512",      x86, 16,   {"avx512bf16"}, "cooperlake"},
    {x86AmxBytes,       "x86.amx.int8",      x86, 16,   {"amx-int8"},   "sapphirerapids+amx"},
    {x86AmxBf16,        "x86.amx.bf16",      x86, 16,   {"amx-bf16"},   "sapphirerapids+amx"},
    {armSdot,           "arm.sdot",          arm,  4,   {"dotprod"},    "cortex-a76"},
    {armSdotWithOffset, "arm.sdot.offset",   arm,  4,   {"dotprod"},    "cortex-a76"},
    {armUsdot,          "arm.usdot",         arm,  4,   {"i8mm"},       "cortex-a76+i8mm"},
    {armUsmmla,         "arm.usmmla",        arm,  4,   {"i8mm"},       "cortex-a76+i8mm"},
    {armBfdot,          "arm.bfdot",         arm,  4,   {"bf16"},       "cortex-a76+bf16"},
    {armBfmmla,         "arm.bfmmla",        arm,  4,   {"bf16"},       "cortex-a76+bf16"},
    {armFmlal,          "arm.fmlal",         arm,  4,   {"fp16fml"},    "cortex-a76+fp16fml"},
    {armSmlad,          "cortex-m.smlad",   thumb, 4,   {"dsp"},        "cortex-m4"},
    {heliumVmla,        "cortex-m.vmla",    thumb, 4,   {"mve"},        "cortex-m55"},
    {wasmDot,           "wasm.dot",          wasm, 4,   {},             "generic"},
    {wasmRelaxedDot,    "wasm.relaxed-dot",  wasm, 4, {"relaxed-simd"}, "generic+relaxed-simd"},
    {wasmRelaxedMadd,   "wasm.relaxed-madd", wasm, 4, {"relaxed-simd"}, "generic+relaxed-simd"},
  };
  // clang-format on
  return table;
}

} // namespace onnxc::cpu
