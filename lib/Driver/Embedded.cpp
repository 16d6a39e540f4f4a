#include "lib/Driver/Embedded.h"

namespace onnxc {

template <size_t size>
static std::string_view asView(const unsigned char (&bytes)[size]) {
  return {reinterpret_cast<const char *>(bytes), size};
}

std::string_view runtimeBitcode() {
  alignas(8) static constexpr unsigned char bytes[] = {
#embed "lib/Runtime/x86_64-unknown-linux-gnu.bc"
  };
  return asView(bytes);
}

std::string_view runtimeHeader() {
  static constexpr unsigned char bytes[] = {
#embed "include/onnxc/runtime.h"
  };
  return asView(bytes);
}

} // namespace onnxc
