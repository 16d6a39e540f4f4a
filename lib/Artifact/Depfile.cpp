#include "lib/Artifact/Depfile.h"

#include "lib/Support/Error.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

namespace onnxc {

static std::string escapedPath(StringRef file) {
  SmallString<128> absolute(file);
  std::ignore = llvm::sys::fs::make_absolute(absolute);
  std::string text;
  for (char c : absolute) {
    if (c == ';' || static_cast<unsigned char>(c) < ' ')
      unsupported("--depfile: a rule cannot name '{0}', which has a semicolon "
                  "or a control character",
                  file);
    // Backslashes are plain, unless they lead up to such an escape.
    if (c == ' ' || c == '#' || c == ':')
      text.append(text.size() - StringRef(text).rtrim('\\').size() + 1, '\\');
    text.append(c == '$' ? 2 : 1, c);
  }
  if (text.ends_with('\\'))
    unsupported(
        "--depfile: a rule cannot name '{0}', which ends in a backslash", file);
  return text;
}

std::string makeRule(StringRef target, ArrayRef<std::string> sources) {
  return escapedPath(target) + ": " +
         llvm::join(llvm::map_to_vector(sources, escapedPath), " ") + "\n";
}

} // namespace onnxc
