#include "lib/Artifact/Embedded.h"

#include <algorithm>

namespace onnxc {

template <size_t size>
static std::string_view asView(const unsigned char (&bytes)[size]) {
  return {reinterpret_cast<const char *>(bytes), size};
}

const RuntimeFiles &runtimeFiles(std::string_view name) {
// It defines `all`, from the rows of lib/Runtime/CMakeLists.txt.
#include "lib/Runtime/Runtimes.inc"
  return *std::ranges::find(all, name, &RuntimeFiles::name);
}

std::string_view runtimeHeader() {
  static constexpr unsigned char bytes[] = {
#embed "include/onnxc/runtime.h"
  };
  return asView(bytes);
}

std::string_view javaScriptLoader() {
  static constexpr unsigned char bytes[] = {
#embed "lib/JavaScript/loader.mjs"
  };
  return asView(bytes);
}

std::string_view javaScriptDeclarations() {
  static constexpr unsigned char bytes[] = {
#embed "lib/JavaScript/interface.d.ts"
  };
  return asView(bytes);
}

} // namespace onnxc
