// Bytes and bf16 with AMX. A run of 16 steps is one instruction for each vector
// of columns, and its sums lie in tile registers until the end. The steps that
// fill no run go to the usual sums, by the instructions for vectors.
//
// A panel is loaded as it is packed. The rows have a pointer each, so they are
// first copied together.

#include "targets/CPU/Microkernels/AmxUnit.h"
#include "targets/CPU/Microkernels/Emit.h"

namespace onnxc::cpu {

extern const InstructionFamily widenedBytes, x86Vnni, widenedBf16, x86Bf16;

namespace amx {

/// The tiles of the sums come first, and each has its own tile of the panel.
constexpr int64_t maxVectors = 2, lhsTile = maxVectors, rhsTiles = lhsTile + 1;
constexpr int64_t wordBytes = 4, stepsPerRun = maxRowBytes / wordBytes;

/// The scratch memory has one tile on its way in or out, and the model's state.
template <bool isModel>
static std::unique_ptr<Unit> unitOf(Accumulators &sums) {
  return isModel ? createModel(sums.k, sums.scratch + tileBytes)
                 : createHardware(sums.k);
}

template <bool isModel>
static void start(Accumulators &sums) {
  Kernel &k = sums.k;
  sums.scratch =
      k.stackArray(k.getI8Type(), tileBytes + (isModel ? modelStateBytes : 0));
  SmallVector<int8_t> config(configBytes);
  config[0] = 1;
  auto shape = [&](int64_t tile, int64_t rows, int64_t words) {
    config[rowsAt + tile] = static_cast<int8_t>(rows);
    config[rowBytesAt + 2 * tile] = static_cast<int8_t>(words * wordBytes);
  };
  shape(lhsTile, sums.rows, stepsPerRun);
  for (int64_t v : llvm::seq(sums.vectors)) {
    shape(v, sums.rows, k.vector.width);
    shape(rhsTiles + v, stepsPerRun, k.vector.width);
  }
  auto bytes = DenseElementsAttr::get(
      VectorType::get(configBytes, k.getI8Type()), ArrayRef(config));
  k.store(arith::ConstantOp::create(k, bytes), sums.scratch);
  unitOf<isModel>(sums)->configure(sums.scratch);
}

template <bool isModel>
static void addRun(Accumulators &sums, ArrayRef<Ptr> rows, Ptr panel,
                   const Size &panelStride) {
  Kernel &k = sums.k;
  std::unique_ptr<Unit> unit = unitOf<isModel>(sums);
  Span row(k, maxRowBytes);
  for (auto [r, from] : llvm::enumerate(rows))
    row.store(row.load(k.pointer(from.address, k.getI8Type())),
              sums.scratch + r * maxRowBytes);
  unit->load(lhsTile, sums.scratch, k(maxRowBytes));
  for (int64_t v : llvm::seq(sums.vectors)) {
    unit->load(rhsTiles + v,
               k.pointer((panel + v * k.vector.width).address, k.getI8Type()),
               k(panelStride * wordBytes));
    unit->multiply(getElementTypeOrSelf(sums.zero), v, lhsTile, rhsTiles + v);
  }
}

template <bool isModel>
static void finish(Accumulators &sums) {
  Kernel &k = sums.k;
  std::unique_ptr<Unit> unit = unitOf<isModel>(sums);
  Ptr stored = k.pointer(sums.scratch.address, getElementTypeOrSelf(sums.zero));
  for (int64_t v : llvm::seq(sums.vectors)) {
    unit->store(v, sums.scratch, k(maxRowBytes));
    for (int64_t r : llvm::seq(sums.rows))
      sums.at(r, v) = Formula(k, sums.at(r, v)) +
                      Formula(k, k.vector.load(stored + r * stepsPerRun));
  }
  unit->release();
}

template <const InstructionFamily &forRest, bool isModel>
constexpr InstructionFamily family(bool takesBytes) {
  return {
      .factorTypes = takesBytes ? std::array{ONNXC_UINT8, ONNXC_INT8}
                                : std::array{ONNXC_BFLOAT16, ONNXC_BFLOAT16},
      .sumType = takesBytes ? ONNXC_INT32 : ONNXC_FLOAT,
      .kStep = takesBytes ? 4 : 2,
      .cost = isModel ? 1000 : 0.125,
      .instruction = isModel      ? StringLiteral("")
                     : takesBytes ? StringLiteral("tdpbusd")
                                  : StringLiteral("tdpbf16ps"),
      .registersFor = [](int64_t rows, int64_t vectors) -> int64_t {
        return rows <= maxRows && vectors <= maxVectors ? 0 : INT64_MAX;
      },
      .emitSteps = [](Accumulators &sums,
                      const Steps &steps) { forRest.emitSteps(sums, steps); },
      .emitStart = start<isModel>,
      .emitFinish = finish<isModel>,
      .runs = {.steps = stepsPerRun,
               .rows = maxRows,
               .vectors = maxVectors,
               .emit = addRun<isModel>},
  };
}

} // namespace amx

extern constexpr InstructionFamily
    x86AmxBytes = amx::family<x86Vnni, false>(/*takesBytes=*/true),
    x86AmxBf16 = amx::family<x86Bf16, false>(/*takesBytes=*/false),
    amxModelBytes = amx::family<widenedBytes, true>(/*takesBytes=*/true),
    amxModelBf16 = amx::family<widenedBf16, true>(/*takesBytes=*/false);

} // namespace onnxc::cpu
