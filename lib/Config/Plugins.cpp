#include "lib/Config/Plugins.h"

#include "lib/Support/Error.h"
#include "llvm/Support/DynamicLibrary.h"

namespace onnxc {

static void loadPlugin(StringRef path, Plugin &all) {
  // The loader would look for a bare name among the system's libraries.
  std::string file = (path.contains('/') ? "" : "./") + path.str(), reason;
  auto library =
      llvm::sys::DynamicLibrary::getPermanentLibrary(file.c_str(), &reason);
  if (!library.isValid())
    invalid("the plug-in '{0}' cannot be loaded: {1}", path, reason);
  const auto *version = static_cast<const char *>(
      library.getAddressOfSymbol("onnxc_plugin_version"));
  void *entry = library.getAddressOfSymbol("onnxc_plugin_register");
  if (!version || !entry)
    invalid("'{0}' is not a plug-in: it lacks ONNXC_PLUGIN", path);
  if (StringRef(version) != ONNXC_VERSION)
    unsupported("the plug-in '{0}' was built for onnxc {1}, and this is {2}",
                path, version, ONNXC_VERSION);
  reinterpret_cast<void (*)(Plugin &)>(entry)(all);
}

Plugin loadPlugins(ArrayRef<std::string> paths) {
  Plugin all;
  for (StringRef path : paths)
    loadPlugin(path, all);
  return all;
}

} // namespace onnxc
