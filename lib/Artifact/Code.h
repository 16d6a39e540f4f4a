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
    std::string fileName = {};
    /// Objects and libraries with the functions of custom ops.
    ArrayRef<std::string> libraries = {};
    Jobs jobs;
  };
  LinkedProgram(const Program &program, const Options &options);

  int64_t codeBytes() const { return std::ssize(linked); }
  void writeTo(raw_ostream &os) const;

private:
  const Program &program;
  Jobs jobs;
  LinkJob job;
  std::string linked;
};

} // namespace onnxc
