// From a program to machine code, and from that to an artifact's bytes.

#pragma once

#include "lib/Artifact/Program.h"

namespace onnxc {

/// The whole program as text, with the runtime.
std::string printLLVM(const Program &program);
std::string printAssembly(const Program &program);

/// A program that has been compiled and linked, and lacks only its weights.
class LinkedProgram {
public:
  struct Options {
    OutputKind kind;
    /// The name that the file will have, without its folder.
    std::string fileName = "model";
    /// Objects and libraries with the functions of custom ops.
    ArrayRef<std::string> libraries = {};
    Jobs jobs;
  };
  LinkedProgram(const Program &program, const Options &options);

  int64_t codeBytes() const { return std::ssize(linked); }
  void writeTo(raw_ostream &os) const;

  /// The ending and the content of each file that goes beside it.
  std::vector<std::pair<StringRef, std::string>> companions;

private:
  const Program &program;
  Jobs jobs;
  LinkJob job;
  std::string linked;
};

} // namespace onnxc
