#include "targets/CPU/Microkernels/AmxUnit.h"

#include "targets/Common/Formula.h"

namespace onnxc::cpu::amx {

namespace {

class Hardware : public Unit {
public:
  using Unit::Unit;

  void configure(Ptr config) override { call("ldtilecfg", {config.address}); }
  void load(int64_t tile, Ptr from, Int stride) override {
    call("tileloadd64", {number(tile), from.address, stride});
  }
  void store(int64_t tile, Ptr to, Int stride) override {
    call("tilestored64", {number(tile), to.address, stride});
  }
  void multiply(Type sum, int64_t sums, int64_t lhs, int64_t rhs) override {
    call(sum.isF32() ? "tdpbf16ps" : "tdpbusd",
         {number(sums), number(lhs), number(rhs)});
  }
  void release() override { call("tilerelease", {}); }

private:
  Value number(int64_t tile) { return k.integer(k.getI8Type(), tile); }
  void call(StringRef name, ArrayRef<Value> operands) {
    LLVM::CallIntrinsicOp::create(k, k.getStringAttr("llvm.x86." + name),
                                  operands);
  }
};

class Model : public Unit {
public:
  Model(Kernel &k, Ptr state) : Unit(k), state(state) {}

  void configure(Ptr config) override {
    release();
    copy(state, config, k(configBytes));
  }
  void load(int64_t tile, Ptr from, Int stride) override {
    k.loop(0, rowsOf(tile), 1, [&](Int row) {
      copy(rowOf(tile, row), from + row * stride, rowBytesOf(tile));
    });
  }
  void store(int64_t tile, Ptr to, Int stride) override {
    k.loop(0, rowsOf(tile), 1, [&](Int row) {
      copy(to + row * stride, rowOf(tile, row), rowBytesOf(tile));
    });
  }
  void multiply(Type sum, int64_t sums, int64_t lhs, int64_t rhs) override {
    k.loop(0, rowsOf(sums), 1, [&](Int row) {
      k.loop(0, rowBytesOf(lhs), 4, [&](Int word) {
        k.loop(0, rowBytesOf(sums), 4, [&](Int column) {
          addWord(k.pointer((rowOf(sums, row) + column).address, sum),
                  rowOf(lhs, row) + word, rowOf(rhs, word / 4) + column);
        });
      });
    });
  }
  void release() override {
    k.loop(0, modelStateBytes, 1,
           [&](Int i) { k.store(k.integer(k.getI8Type(), 0), state + i); });
  }

private:
  Int field(int64_t offset, unsigned bits) {
    return k.wrap(Formula(k, k.load(k.getIntegerType(bits), state + offset))
                      .to<arith::ExtUIOp>(k.getI64Type()));
  }
  Int rowsOf(int64_t tile) { return field(rowsAt + tile, 8); }
  Int rowBytesOf(int64_t tile) { return field(rowBytesAt + 2 * tile, 16); }
  Ptr rowOf(int64_t tile, Int row) {
    return state + (row * maxRowBytes + (configBytes + tile * tileBytes));
  }
  void copy(Ptr to, Ptr from, Int count) {
    k.loop(0, count, 1,
           [&](Int i) { k.store(k.load(k.getI8Type(), from + i), to + i); });
  }

  void addWord(Ptr sum, Ptr lhs, Ptr rhs) {
    Formula total(k, k.load(sum.element, sum));
    auto factor = [&](Ptr word, int64_t i, Type type) {
      return Formula(k, k.load(type.isBF16() ? k.getF32Type() : type,
                               k.pointer(word.address, type) + i));
    };
    if (sum.element.isF32())
      for (int64_t i : llvm::seq(2))
        total = total + factor(lhs, i, k.getBF16Type()) *
                            factor(rhs, i, k.getBF16Type());
    else
      for (int64_t i : llvm::seq(4))
        total =
            total +
            factor(lhs, i, k.getI8Type()).to<arith::ExtUIOp>(sum.element) *
                factor(rhs, i, k.getI8Type()).to<arith::ExtSIOp>(sum.element);
    k.store(total, sum);
  }

  Ptr state;
};

} // namespace

std::unique_ptr<Unit> createHardware(Kernel &k) {
  return std::make_unique<Hardware>(k);
}

std::unique_ptr<Unit> createModel(Kernel &k, Ptr state) {
  return std::make_unique<Model>(k, state);
}

} // namespace onnxc::cpu::amx
