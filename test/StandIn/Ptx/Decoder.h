// Gives statements their meaning. Each family of instructions has a file, and
// takes the modifiers that it understands; any that are left are refused.

#pragma once

#include "test/StandIn/Ptx/Block.h"
#include "test/StandIn/Ptx/Failure.h"

#include <map>

namespace onnxc::standin {

/// `[base + offset]`
struct Address {
  uint64_t of(const Warp &warp, unsigned lane) const {
    return (warp[base][lane] + offset) & mask;
  }

  Register base;
  uint64_t offset, mask;
};

class Decoder {
public:
  Decoder(Program &program, const ParsedModule &module, const Entry &entry,
          llvm::StringMap<uint64_t> addresses)
      : program(program), module(module), entry(entry),
        addresses(std::move(addresses)) {}
  Instruction decode(const Statement &statement);

  StringRef opcode() const { return statement->opcode; }
  const std::vector<Operand> &operands() const { return statement->operands; }
  [[noreturn]] void refuse(StringRef why = "it is not implemented") const;
  void needs(int architecture, bool isSpecific = false) const;

  /// Whether the statement has this modifier.
  bool take(StringRef modifier);
  /// The first of these that it has; empty if none.
  StringRef takeOneOf(std::initializer_list<StringRef> choices);
  /// For modifiers that change nothing here, such as hints for a cache.
  void ignore(std::initializer_list<StringRef> ignored);
  Type takeType();
  Space takeSpace();
  /// What follows `prefix` in the first modifier that starts with it.
  StringRef takeAfter(StringRef prefix);

  Register value(const Operand &operand);
  /// Past the last operand, these give zero.
  Register value(size_t position);
  uint64_t number(size_t position) const;
  /// The items of a list, or else the one operand.
  SmallVector<Register> values(size_t position);
  Address address(size_t position);
  Register constant(uint64_t bits);

  /// The lanes in this register's mask must execute the instruction together.
  void synchronizes(Register members) { instruction.members = members; }
  void synchronizesWarp() { synchronizes(constant(~Mask())); }
  void allowRegistersInFlight() { instruction.registers.clear(); }

private:
  bool decodeBranch();
  uint32_t labelNamed(StringRef name) const;
  std::optional<std::pair<Register, Type>> registerNamed(StringRef name);

  Program &program;
  const ParsedModule &module;
  const Entry &entry;
  llvm::StringMap<uint64_t> addresses;
  std::map<std::pair<unsigned, StringRef>, Register> registers;
  std::map<uint64_t, Register> constants;

  const Statement *statement = nullptr;
  SmallVector<StringRef> modifiers;
  Instruction instruction;
};

// Each gives null for an opcode of another family.
Action decodeInteger(Decoder &d, Type type);
Action decodeFloat(Decoder &d, Type type);
Action decodeConversion(Decoder &d);
Action decodeMove(Decoder &d);
Action decodeCollective(Decoder &d);
Action decodeAsynchronous(Decoder &d);
Action decodeMatrix(Decoder &d);

/// `d = function(a, b, c, e)`, of as many operands as there are. It is computed
/// for inactive lanes too, which lets the host use its vectors.
template <typename Function>
Action laneWise(Decoder &d, Function function) {
  return [to = d.value(0), a = d.value(1), b = d.value(2), c = d.value(3),
          e = d.value(4), function](Warp &warp, Mask active) {
    const Lanes &x = warp[a], &y = warp[b], &z = warp[c], &w = warp[e];
    Lanes result;
    for (unsigned lane = 0; lane < warpSize; ++lane)
      result[lane] = function(x[lane], y[lane], z[lane], w[lane]);
    warp.assign(to, result, active);
    return Flow::Next;
  };
}

/// Calls `body(warp, lane)` for each active lane.
template <typename Body>
Action perLane(Body body) {
  return [body](Warp &warp, Mask active) {
    forEachLane(active, [&](unsigned lane) { body(warp, lane); });
    return Flow::Next;
  };
}

inline Action doNothing() {
  return [](Warp &, Mask) { return Flow::Next; };
}

/// Finishes a `setp`, which may combine its comparison with a predicate.
template <typename Comparison>
Action setPredicate(Decoder &d, Comparison holds) {
  StringRef combiner = d.takeOneOf({"and", "or", "xor"});
  if (!d.operands()[0].items.empty())
    d.refuse();
  uint64_t table = combiner == "and"  ? 0b1000
                   : combiner == "or" ? 0b1110
                                      : 0b0110;
  return laneWise(d, [=](uint64_t a, uint64_t b, uint64_t c, uint64_t) {
    return table >> (2 * uint64_t{holds(a, b)} + (c & 1)) & 1;
  });
}

} // namespace onnxc::standin
