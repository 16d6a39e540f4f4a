// PTX as it is written: declarations and statements, with no meaning yet.

#pragma once

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringMap.h"

#include <array>
#include <optional>
#include <vector>

namespace onnxc::standin {

using llvm::SmallVector, llvm::StringRef;
using Dim3 = std::array<uint32_t, 3>;

enum class Space : uint8_t { Generic, Global, Shared, Local, Parameter };
/// Constants lie in global memory.
std::optional<Space> spaceNamed(StringRef name);

/// Such as `s32`, `bf16x2` or `pred`.
struct Type {
  enum Kind : uint8_t { Bits, Unsigned, Signed, Float, BFloat, TensorFloat };
  static std::optional<Type> named(StringRef name);

  bool isFloat() const { return kind >= Float; }
  unsigned bytes() const { return bits / 8 << isPair; }
  /// A register may hold anything above the bits that a type uses.
  uint64_t extend(uint64_t x) const {
    x <<= 64 - bits;
    return kind == Signed ? static_cast<int64_t>(x) >> (64 - bits)
                          : x >> (64 - bits);
  }

  Kind kind = Bits;
  uint8_t bits = 32;
  bool isPair = false;
};

/// `name`, `name+number`, `number`, `{items}`, `item|item` or `[items]`.
struct Operand {
  StringRef name = {};
  int64_t number = 0;
  bool isNegated = false;
  std::vector<Operand> items = {};
};

struct Statement {
  StringRef text;
  std::optional<Operand> guard;
  StringRef opcode;
  SmallVector<StringRef> modifiers;
  std::vector<Operand> operands;
  unsigned scope;
};

struct Variable {
  StringRef name;
  Space space = Space::Global;
  uint64_t alignment = 1, bytes = 0;
  std::string initializer = {};
};

/// A pair of braces.
struct Scope {
  unsigned parent = 0;
  /// By their name, or by the prefix of a numbered range.
  llvm::StringMap<Type> registers = {};
  llvm::StringMap<uint32_t> labels = {};
  llvm::StringMap<std::vector<StringRef>> jumpTables = {};
};

struct Entry {
  StringRef name;
  std::vector<Variable> parameters, variables;
  uint64_t maxThreads = 1024;
  std::optional<Dim3> requiredBlock;
  /// The first is the whole body.
  std::vector<Scope> scopes;
  std::vector<Statement> statements;
};

/// It points into the text.
struct ParsedModule {
  explicit ParsedModule(StringRef text);

  /// 90 for sm_90 and for sm_90a, which runs on no other.
  int target = 0;
  bool isSpecific = false;
  std::vector<Variable> variables;
  std::vector<Entry> entries;
};

} // namespace onnxc::standin
