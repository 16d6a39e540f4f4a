// The layouts of the runtime's C structs on one target.
//
// The compiler fills structs that the runtime reads. It takes their layouts
// from the debug information of the runtime's own bitcode, so no struct is
// described twice.

#pragma once

#include "lib/Support/LLVM.h"
#include "llvm/ADT/StringMap.h"

namespace onnxc {

struct StructLayout {
  struct Field {
    std::string name;
    uint32_t offset, bytes;
  };

  /// Throws if there is no such field.
  const Field &field(StringRef name) const;

  std::string name;
  uint32_t bytes = 0;
  SmallVector<Field, 0> fields;
};

class RuntimeLayouts {
public:
  /// The bitcode is that of lib/Runtime/Layouts.c.
  explicit RuntimeLayouts(StringRef bitcode);

  /// Throws if there is no struct with this tag.
  const StructLayout &operator[](StringRef name) const;

  uint32_t pointerBytes;

private:
  llvm::StringMap<StructLayout> structs;
};

} // namespace onnxc
