// `--dump`: shows what a compile does, in files or as text for the caller.

#pragma once

#include "lib/Artifact/FileClaims.h"
#include "lib/Compiler/Pipeline.h"
#include "onnxc/options.h"

namespace onnxc {

class Dumps {
public:
  /// Without a folder in the options, each dump goes to `print`.
  Dumps(const DumpOptions &options, FileClaims &claims,
        std::function<void(StringRef text)> print);
  Dumps(const Dumps &) = delete;
  Dumps &operator=(const Dumps &) = delete;

  /// Sets the observer's hooks for the dumps that were asked for.
  void attachTo(Observer &observer);
  /// Writes the trace, as far as the compile has got.
  void finish();

private:
  void claim(const Twine &file, StringRef mark);
  void write(const Twine &file, const Twine &heading, StringRef text);

  const DumpOptions &options;
  FileClaims &claims;
  std::function<void(StringRef)> print;
  Trace trace;
  int irDumps = 0;
};

} // namespace onnxc
