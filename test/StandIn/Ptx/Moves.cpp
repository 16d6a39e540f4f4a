// Moves between registers, loads, stores and atomics.

#include "test/StandIn/Ptx/Decoder.h"
#include "test/StandIn/Ptx/Numbers.h"

#include <cstring>

namespace onnxc::standin {

using Word = uint64_t;

/// A list on either side is packed into the other, its first item lowest.
static Action move(Decoder &d) {
  SmallVector<Register> to = d.values(0), from = d.values(1);
  Type part{Type::Bits, static_cast<uint8_t>(d.takeType().bytes() * 8 /
                                             (to.size() * from.size()))};
  if (to.size() == 1 && from.size() == 1)
    return [target = to[0], source = from[0]](Warp &warp, Mask active) {
      warp.assign(target, warp[source], active);
      return Flow::Next;
    };
  return perLane([=](Warp &warp, unsigned lane) {
    Word whole = from.size() == 1 ? warp[from[0]][lane] : 0;
    for (size_t k = 0; from.size() > 1 && k < from.size(); ++k)
      whole |= part.extend(warp[from[k]][lane]) << k * part.bits;
    for (auto [k, target] : llvm::enumerate(to))
      warp[target][lane] = whole >> k * part.bits;
  });
}

static Action convertAddress(Decoder &d) {
  bool toSpecific = d.take("to");
  Word window = Memory::windowOf(d.takeSpace());
  d.takeType();
  return laneWise(d, [=](Word a, Word, Word, Word) {
    return toSpecific ? a - window : a + window;
  });
}

static void ignoreOrdering(Decoder &d) {
  d.ignore({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel",
            "cta", "gpu", "sys"});
}

static Action loadOrStore(Decoder &d, bool isStore) {
  ignoreOrdering(d);
  d.ignore(
      {"nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "L1", "L2", "v2", "v4"});
  Space space = d.takeSpace();
  Type type = d.takeType();
  SmallVector<Register> data = d.values(isStore ? 1 : 0);
  unsigned each = type.bytes(), size = each * data.size();
  return [=, address = d.address(isStore ? 0 : 1)](Warp &warp, Mask active) {
    Lanes addresses{};
    forEachLane(active, [&](unsigned lane) {
      Word at = addresses[lane] = address.of(warp, lane);
      if (isStore) {
        char *bytes = warp.write(space, lane, at, size);
        for (auto [k, source] : llvm::enumerate(data))
          std::memcpy(bytes + k * each, &warp[source][lane], each);
        return;
      }
      const char *bytes = warp.read(space, lane, at, size);
      for (auto [k, target] : llvm::enumerate(data)) {
        Word value = 0;
        std::memcpy(&value, bytes + k * each, each);
        warp[target][lane] = type.isPair ? value : type.extend(value);
      }
    });
    warp.count(space, addresses, active, size);
    return Flow::Next;
  };
}

static Word combine(StringRef op, Type type, Word old, Word b, Word c) {
  if (type.isFloat() && op == "add")
    return bitsOf(realOf(old, type) + realOf(b, type), type);
  old = type.extend(old);
  b = type.extend(b);
  bool isLess = type.kind == Type::Signed
                    ? static_cast<int64_t>(old) < static_cast<int64_t>(b)
                    : old < b;
  return op == "add"               ? old + b
         : op == "and"             ? old & b
         : op == "or"              ? old | b
         : op == "xor"             ? old ^ b
         : op == "exch"            ? b
         : op == "cas"             ? (old == b ? c : old)
         : isLess == (op == "min") ? old
                                   : b;
}

static Action atomic(Decoder &d, bool hasResult) {
  ignoreOrdering(d);
  Space space = d.takeSpace();
  Type type = d.takeType();
  StringRef op =
      d.takeOneOf({"add", "and", "or", "xor", "exch", "cas", "min", "max"});
  if (type.isPair)
    d.refuse();
  return perLane([=, to = hasResult ? d.value(0) : Sink,
                  address = d.address(hasResult), b = d.value(hasResult + 1),
                  c = d.value(hasResult + 2)](Warp &warp, unsigned lane) {
    char *bytes =
        warp.update(space, lane, address.of(warp, lane), type.bytes());
    Word old = 0;
    std::memcpy(&old, bytes, type.bytes());
    Word next = combine(op, type, old, warp[b][lane], warp[c][lane]);
    std::memcpy(bytes, &next, type.bytes());
    warp[to][lane] = old;
  });
}

Action decodeMove(Decoder &d) {
  StringRef op = d.opcode();
  if (op == "selp") {
    d.takeType();
    return laneWise(d,
                    [](Word a, Word b, Word p, Word) { return p & 1 ? a : b; });
  }
  return op == "mov"                   ? move(d)
         : op == "cvta"                ? convertAddress(d)
         : op == "ld" || op == "st"    ? loadOrStore(d, op == "st")
         : op == "atom" || op == "red" ? atomic(d, op == "atom")
                                       : nullptr;
}

} // namespace onnxc::standin
