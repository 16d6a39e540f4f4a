#include "lib/OnDemand/CompilerProcess.h"

#include "lib/Support/Throw.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

#include <csignal>
#include <cstring>
#include <dlfcn.h>
#include <unistd.h>

namespace onnxc::cache {

static std::string findOwnFolder() noexcept {
  Dl_info own{};
  dladdr(reinterpret_cast<void *>(&findOwnFolder), &own);
  SmallString<128> real;
  std::ignore = llvm::sys::fs::real_path(own.dli_fname, real);
  return llvm::sys::path::parent_path(real).str();
}

/// Found on loading, since the path may be relative to the current folder.
static const std::string ownFolder = findOwnFolder();

std::vector<std::string> compilerFiles() {
  std::string program = ownFolder + "/" ONNXC_PROGRAMS "/onnxc";
  if (!llvm::sys::fs::exists(program))
    invalid("the model needs compiling, and there is no compiler at '{0}'",
            program);
  return {program, ownFolder + "/" ONNXC_LIBRARY};
}

std::string readWhole(const Twine &path) {
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    invalid("cannot read '{0}': {1}", path.str(), file.getError().message());
  return (*file)->getBuffer().str();
}

void runCompiler(ArrayRef<std::string> arguments, StringRef folder) {
  std::string program = compilerFiles().front(),
              output = (folder + "/output.txt").str(),
              warnings = (folder + "/warnings.txt").str(),
              temporary = ("TMPDIR=" + folder).str();
  SmallVector<StringRef> command{program}, environment{temporary};
  llvm::append_range(command, arguments);
  for (char **variable = environ; variable && *variable; ++variable)
    if (!StringRef(*variable).starts_with("TMPDIR="))
      environment.push_back(*variable);

  std::string problem;
  auto run = [&] {
    problem.clear();
    for (const std::string &file : {output, warnings})
      std::ignore = llvm::sys::fs::remove(file);
    return llvm::sys::ExecuteAndWait(program, command, environment,
                                     {StringRef(), output, warnings}, 0, 0,
                                     &problem);
  };
  int status = run();
  // The system kills a process when memory is short, which may have passed.
  if (problem == strsignal(SIGKILL))
    status = run();
  if (status == 0)
    return;
  if (status < 0 || status > llvm::to_underlying(Status::OverBudget))
    invalid("the compiler '{0}' has failed: {1}", program, problem);
  std::string log = readWhole(warnings);
  StringRef message = StringRef(log).trim();
  message.consume_front("error: ");
  throw Error(static_cast<Status>(status), message.str());
}

} // namespace onnxc::cache
