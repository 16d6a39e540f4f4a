#include "lib/Artifact/Output.h"

#include "lib/Support/Error.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/Signals.h"

#include <csignal>
#include <fcntl.h>
#include <mutex>

namespace onnxc {

namespace fs = llvm::sys::fs;

static void checkWritten(std::error_code error, StringRef path) {
  if (error)
    invalid("cannot write '{0}': {1}", path, error.message());
}

namespace {
/// Linux writes large files three times as fast into blocks that are already
/// allocated. It is only a hint: a full disk is reported by the writes.
struct PreallocatingStream : llvm::raw_fd_ostream {
  using raw_fd_ostream::raw_fd_ostream;

  void reserveExtraSpace([[maybe_unused]] uint64_t bytes) override {
#ifdef FALLOC_FL_KEEP_SIZE
    fallocate(get_fd(), FALLOC_FL_KEEP_SIZE, static_cast<off_t>(tell()),
              static_cast<off_t>(bytes));
#endif
  }
};
} // namespace

static void writeAndClose(int descriptor,
                          function_ref<void(raw_ostream &)> write,
                          StringRef path) {
  PreallocatingStream os(descriptor, /*shouldClose=*/true);
  auto forgive = llvm::make_scope_exit([&] { os.clear_error(); });
  write(os);
  os.close();
  checkWritten(os.error(), path);
}

std::string withExtension(StringRef file, StringRef extension) {
  SmallString<128> other(file);
  llvm::sys::path::replace_extension(other, extension);
  return std::string(other);
}

bool isStream(StringRef path) {
  // These are links, and may lead to a regular file.
  for (StringRef start :
       {"/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/"})
    if (path.starts_with(start))
      return true;
  return fs::exists(path) && !fs::is_regular_file(path) &&
         !fs::is_directory(path);
}

static void checkNoFolder(StringRef path) {
  if (fs::is_directory(path))
    checkWritten(std::make_error_code(std::errc::is_a_directory), path);
}

Outputs::~Outputs() {
  for (const File &file : files) {
    std::ignore = fs::remove(file.temporary);
    llvm::sys::DontRemoveFileOnSignal(file.temporary);
  }
}

void Outputs::add(StringRef path, function_ref<void(raw_ostream &)> write,
                  bool executable) {
  checkNoFolder(path);
  int descriptor = -1;
  if (isStream(path)) {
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

void Outputs::addStaged(StringRef path, uint64_t identity,
                        function_ref<void(raw_ostream &)> write) {
  add(path, write);
  if (!isStream(path))
    files.back().staged = formatv("{0}.{1:x-16}.new", path, identity);
}

/// Removes what compiles that were killed have staged for this file.
static void removeStaged(StringRef path) {
  StringRef folder = llvm::sys::path::parent_path(path);
  llvm::Regex staged("/" +
                     llvm::Regex::escape(llvm::sys::path::filename(path)) +
                     "\\.[0-9a-f]{16}\\.new$");
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error), end;
       !error && entry != end; entry.increment(error))
    if (staged.match(entry->path()))
      std::ignore = fs::remove(entry->path());
}

/// Waits for the lock, which the system gives back if its holder dies. Returns
/// the descriptor that holds it, or -1 if no such file can be made.
static int takeLock(StringRef path) {
  for (int file = -1;;) {
    if (path.empty() ||
        fs::openFileForReadWrite(path, file, fs::CD_OpenAlways, fs::OF_None))
      return -1;
    // Each holder removes the file, so the one that was waited for may be gone.
    fs::file_status held, named;
    if (fs::lockFile(file) || fs::status(file, held) ||
        (!fs::status(path, named) && fs::equivalent(held, named)))
      return file;
    std::ignore = llvm::sys::Process::SafelyCloseFileDescriptor(file);
  }
}

/// Signals wait while the result lives.
static auto deferSignals() {
#ifdef _WIN32
  return llvm::make_scope_exit([] {});
#else
  sigset_t all, earlier;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &earlier);
  return llvm::make_scope_exit(
      [earlier] { pthread_sigmask(SIG_SETMASK, &earlier, nullptr); });
#endif
}

void Outputs::commit(StringRef lockFile) {
  // The lock of a file keeps out only other processes.
  static std::mutex ofThreads;
  std::scoped_lock turn(ofThreads);
  int lock = takeLock(lockFile);
  auto deferred = deferSignals();
  auto unlock = llvm::make_scope_exit([&] {
    if (lock >= 0) {
      std::ignore = fs::remove(lockFile);
      std::ignore = llvm::sys::Process::SafelyCloseFileDescriptor(lock);
    }
  });

  for (const File &file : files)
    checkNoFolder(file.destination);
  for (const File &file : files)
    if (!file.staged.empty())
      checkWritten(fs::rename(file.temporary, file.staged), file.destination);
  for (const File &file : llvm::reverse(files)) {
    checkWritten(fs::rename(file.staged.empty() ? file.temporary : file.staged,
                            file.destination),
                 file.destination);
    if (!file.staged.empty())
      removeStaged(file.destination);
  }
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
