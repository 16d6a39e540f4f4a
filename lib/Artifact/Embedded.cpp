#include "lib/Artifact/Embedded.h"

namespace onnxc {

template <size_t size>
static std::string_view asView(const unsigned char (&bytes)[size]) {
  return {reinterpret_cast<const char *>(bytes), size};
}

std::string_view runtimeBitcode(std::string_view triple) {
  alignas(8) static constexpr unsigned char intel[] = {
#embed "lib/Runtime/x86_64.bc"
  };
  alignas(8) static constexpr unsigned char arm[] = {
#embed "lib/Runtime/aarch64.bc"
  };
  alignas(8) static constexpr unsigned char riscv[] = {
#embed "lib/Runtime/riscv64.bc"
  };
  alignas(8) static constexpr unsigned char cortex[] = {
#embed "lib/Runtime/thumbv7m.bc"
  };
  return triple.starts_with("aarch64")   ? asView(arm)
         : triple.starts_with("riscv64") ? asView(riscv)
         : triple.starts_with("thumb")   ? asView(cortex)
                                         : asView(intel);
}

std::string_view runtimeHeader() {
  static constexpr unsigned char bytes[] = {
#embed "include/onnxc/runtime.h"
  };
  return asView(bytes);
}

} // namespace onnxc
