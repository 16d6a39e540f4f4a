#include "lib/Cache/FileLock.h"

#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Process.h"

#ifndef _WIN32
#include <sys/file.h>
#endif

namespace onnxc::cache {

#ifdef _WIN32
/// Windows keeps an open file from being removed, which does for a shared lock.
static bool lockDescriptor(int descriptor, bool isExclusive, bool waits) {
  return !isExclusive || !(waits ? llvm::sys::fs::lockFile(descriptor)
                                 : llvm::sys::fs::tryLockFile(descriptor));
}

static void unlockDescriptor(int descriptor) {
  llvm::sys::fs::unlockFile(descriptor);
}
#else
/// LLVM's locks belong to a whole process, and would let its threads pass. A
/// file system without locks grants them all.
static bool lockDescriptor(int descriptor, bool isExclusive, bool waits) {
  int operation = (isExclusive ? LOCK_EX : LOCK_SH) | (waits ? 0 : LOCK_NB);
  return llvm::sys::RetryAfterSignal(-1, ::flock, descriptor, operation) == 0 ||
         errno != EWOULDBLOCK;
}

static void unlockDescriptor(int descriptor) { ::flock(descriptor, LOCK_UN); }
#endif

std::optional<FileLock> FileLock::take(StringRef path, bool isExclusive,
                                       bool waits) {
  namespace fs = llvm::sys::fs;
  int descriptor = -1;
  if (isExclusive ? fs::openFileForReadWrite(path, descriptor,
                                             fs::CD_OpenAlways, fs::OF_None)
                  : fs::openFileForRead(path, descriptor))
    return std::nullopt;
  FileLock lock(descriptor, isExclusive);
  if (!lockDescriptor(descriptor, isExclusive, waits))
    return std::nullopt;
  return lock;
}

std::optional<FileLock> FileLock::shared(StringRef path) {
  return take(path, /*isExclusive=*/false, /*waits=*/true);
}

std::optional<FileLock> FileLock::exclusive(StringRef path) {
  return take(path, /*isExclusive=*/true, /*waits=*/true);
}

std::optional<FileLock> FileLock::tryExclusive(StringRef path) {
  return take(path, /*isExclusive=*/true, /*waits=*/false);
}

FileLock::~FileLock() {
  if (descriptor < 0)
    return;
  // A forked child has the lock too. That is right only for a shared one.
  if (isExclusive)
    unlockDescriptor(descriptor);
  std::ignore = llvm::sys::Process::SafelyCloseFileDescriptor(descriptor);
}

void FileLock::touch() const {
  std::ignore = llvm::sys::fs::setLastAccessAndModificationTime(
      descriptor, std::chrono::system_clock::now());
}

} // namespace onnxc::cache
