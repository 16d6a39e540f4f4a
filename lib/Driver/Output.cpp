#include "lib/Driver/Output.h"

#include "lib/Support/Error.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Signals.h"

namespace onnxc {

namespace fs = llvm::sys::fs;

static void checkWritten(std::error_code error, StringRef path) {
  if (error)
    invalid("cannot write '{0}': {1}", path, error.message());
}

static void writeAndClose(int descriptor,
                          function_ref<void(raw_ostream &)> write,
                          StringRef path) {
  llvm::raw_fd_ostream os(descriptor, /*shouldClose=*/true);
  auto forgive = llvm::make_scope_exit([&] { os.clear_error(); });
  write(os);
  os.close();
  checkWritten(os.error(), path);
}

Outputs::~Outputs() {
  for (const File &file : files) {
    std::ignore = fs::remove(file.temporary);
    llvm::sys::DontRemoveFileOnSignal(file.temporary);
  }
}

void Outputs::add(StringRef path, function_ref<void(raw_ostream &)> write,
                  bool executable) {
  for (const std::string &source : sources)
    if (fs::equivalent(path, source))
      wrongUsage("writing '{0}' would replace a file that was read", path);
  if (fs::is_directory(path))
    checkWritten(std::make_error_code(std::errc::is_a_directory), path);
  int descriptor = -1;
  // /dev/stdout is a link, and may lead to a regular file.
  if ((fs::exists(path) && !fs::is_regular_file(path)) ||
      path == "/dev/stdout") {
    checkWritten(fs::openFileForWrite(path, descriptor, fs::CD_OpenExisting,
                                      fs::OF_Append),
                 path);
    return writeAndClose(descriptor, write, path);
  }
  if (StringRef folder = llvm::sys::path::parent_path(path); !folder.empty())
    checkWritten(fs::create_directories(folder), path);

  // Only the suffix is a pattern: the path may have a '%' of its own.
  SmallString<16> suffix;
  fs::createUniquePath(".%%%%%%%%.part", suffix, /*MakeAbsolute=*/false);
  std::string temporary = (path + suffix).str();
  checkWritten(fs::openFileForWrite(temporary, descriptor, fs::CD_CreateNew,
                                    fs::OF_None, executable ? 0777 : 0666),
               path);
  files.push_back({temporary, path.str()});
  llvm::sys::RemoveFileOnSignal(temporary);
  writeAndClose(descriptor, write, path);
}

void Outputs::commit() {
  for (const File &file : files)
    checkWritten(fs::rename(file.temporary, file.destination),
                 file.destination);
}

void writeFile(StringRef path, StringRef content) {
  Outputs outputs;
  outputs.add(path, content);
  outputs.commit();
}

TemporaryFolder::TemporaryFolder() {
  SmallString<128> made;
  if (std::error_code error = fs::createUniqueDirectory("onnxc", made))
    invalid("cannot make a temporary folder: {0}", error.message());
  folder = made.str();
}

TemporaryFolder::~TemporaryFolder() {
  std::ignore = fs::remove_directories(folder);
}

std::string TemporaryFolder::write(StringRef name, StringRef content) const {
  writeFile(path(name), content);
  return path(name);
}

} // namespace onnxc
