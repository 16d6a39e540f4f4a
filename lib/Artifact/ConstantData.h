// Builds the constant C data of an artifact, by the names of the fields:
//
//   Datum dim = data.record("onnxc_dim", {{"name", data.string("batch")},
//                                         {"min", 1}, {"max", 8}, {"index",
//                                         0}});
//
// Every field must be given, and each value must fit its field. So a field that
// is added, renamed, moved or resized in the runtime's headers either works or
// fails every compile.

#pragma once

#include "lib/Artifact/RuntimeLayouts.h"
#include "llvm/ADT/SmallString.h"

#include <variant>
#include <vector>

namespace llvm {
class Constant;
class GlobalVariable;
class Module;
} // namespace llvm

namespace onnxc {

/// `offset` bytes into the global that a ConstantData knows by this number. By
/// default it is NULL.
struct Address {
  uint32_t global = 0;
  uint64_t offset = 0;

  explicit operator bool() const { return global != 0; }
};

/// The bytes of a struct or an array, and the pointers among them.
struct Datum {
  struct Pointer {
    uint64_t offset;
    Address target;
  };

  /// Copies another to this offset.
  void write(uint64_t offset, const Datum &part);

  SmallString<48> bytes;
  SmallVector<Pointer, 2> pointers; ///< In the order of their offsets.
};

class ConstantData {
public:
  ConstantData(llvm::Module &module, const RuntimeLayouts &layouts);

  struct Field {
    template <typename Integer>
      requires std::integral<Integer> || std::is_enum_v<Integer>
    Field(StringRef name, Integer value)
        : name(name), value(static_cast<int64_t>(value)) {}
    Field(StringRef name, Address value) : name(name), value(value) {}
    /// For a union, the value of one of its members.
    Field(StringRef name, Datum value) : name(name), value(std::move(value)) {}

    StringRef name;
    std::variant<int64_t, Address, Datum> value;
  };

  /// A value of the runtime's struct with this tag.
  Datum record(StringRef type, ArrayRef<Field> fields) const;
  /// The same with all fields zero, as at the end of a list.
  Datum zeros(StringRef type) const;
  uint32_t sizeOf(StringRef type) const { return layouts[type].bytes; }

  static Datum int64(int64_t value);
  Datum pointer(Address address) const;
  /// The elements in place, as for a field that is an array.
  static Datum join(ArrayRef<Datum> elements);

  /// These put a value into the artifact. An empty array is NULL.
  Address add(const Datum &value);
  Address array(ArrayRef<Datum> elements);
  template <typename Range, typename Function>
  Address array(Range &&range, Function element) {
    std::vector<Datum> elements;
    elements.reserve(llvm::range_size(range));
    for (auto &&item : range)
      elements.push_back(element(item));
    return array(elements);
  }
  /// With a zero at its end. Equal strings are stored once.
  Address string(StringRef text);
  /// Large data gets a global of its own.
  Address blob(StringRef bytes, uint64_t alignment);

  /// Something that another module or object defines.
  Address function(const Twine &name);
  Address variable(StringRef name);
  /// Any other global of the module.
  Address addressOf(llvm::Constant *global);

  /// Defines the one global through which all the rest is reached.
  llvm::GlobalVariable *finish(StringRef name, const Datum &root);

private:
  /// Each global costs LLVM time, so values share two: the loader has to write
  /// to the one with the pointers, and only maps the other.
  struct Section {
    uint32_t global;
    Datum content = {};
  };
  static Address append(Section &section, const Datum &value,
                        uint64_t alignment);
  llvm::GlobalVariable *declare(const Datum &value);
  void define(llvm::GlobalVariable &global, const Datum &value);

  llvm::Module &module;
  const RuntimeLayouts &layouts;
  Section plain{1}, relocated{2};
  std::vector<llvm::Constant *> globals;
  llvm::StringMap<Address> strings;
};

} // namespace onnxc
