#include "lib/Support/Weights.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/xxhash.h"

#include <atomic>

#ifdef __linux__
#include <fcntl.h>
#include <sys/mman.h>
#endif

namespace onnxc {

constexpr int64_t maxInlineElements = 16;

OwnedBytes OwnedBytes::adopt(std::string bytes) {
  auto owner = std::make_shared<std::string>(std::move(bytes));
  return {{owner->data(), owner->size()}, owner};
}

/// On Linux, that keeps a full disk from being a signal later.
static std::error_code claimBlocks(int file, size_t bytes) {
#ifdef __linux__
  return {posix_fallocate(file, 0, static_cast<off_t>(bytes)),
          std::generic_category()};
#else
  return llvm::sys::fs::resize_file(file, bytes);
#endif
}

static std::shared_ptr<char[]> allocateInFile(size_t bytes) {
  namespace fs = llvm::sys::fs;
  int file = -1;
  SmallString<128> path;
  if (fs::createTemporaryFile("onnxc", "tensor", file, path))
    return nullptr;
  std::ignore = fs::remove(path);
  std::error_code error = claimBlocks(file, bytes);
  auto region = error ? nullptr
                      : std::make_shared<fs::mapped_file_region>(
                            fs::convertFDToNativeFile(file),
                            fs::mapped_file_region::readwrite, bytes,
                            /*offset=*/0, error);
  std::ignore = llvm::sys::Process::SafelyCloseFileDescriptor(file);
  return error ? nullptr : std::shared_ptr<char[]>(region, region->data());
}

/// A fault for each small page would take longer than filling the tensor does.
static void preferHugePages([[maybe_unused]] void *memory,
                            [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr size_t hugePage = 2 << 20;
  if (std::align(hugePage, hugePage, memory, bytes))
    madvise(memory, bytes / hugePage * hugePage, MADV_HUGEPAGE);
#endif
}

std::shared_ptr<char[]> allocateTensor(size_t bytes) {
  constexpr size_t mostInHeap = 384 << 20, leastInFile = 1 << 20;
  static std::atomic<size_t> inHeap;
  if (bytes >= leastInFile && inHeap + bytes > mostInHeap)
    if (std::shared_ptr<char[]> mapped = allocateInFile(bytes))
      return mapped;
  inHeap += bytes;
  std::shared_ptr<char[]> tensor(new (std::nothrow) char[bytes],
                                 [bytes](const char *memory) {
                                   inHeap -= bytes;
                                   delete[] memory;
                                 });
  if (tensor)
    preferHugePages(tensor.get(), bytes);
  return tensor;
}

static uint64_t hashOfAll(ArrayRef<char> bytes) {
  return llvm::xxh3_64bits(StringRef(bytes.data(), bytes.size()));
}

static uint64_t hashOfEnds(ArrayRef<char> bytes) {
  constexpr size_t endBytes = 1024;
  return hashOfAll(bytes.take_front(endBytes)) * bytes.size() +
         hashOfAll(bytes.take_back(endBytes));
}

ElementsAttr storeConstant(ArrayRef<int64_t> shape, Type elementType,
                           OwnedBytes bytes) {
  auto type = RankedTensorType::get(shape, elementType);
  if (elementType.isInteger(1))
    return DenseElementsAttr::get(
        type,
        ArrayRef(SmallVector<bool>(bytes.data.begin(), bytes.data.end())));
  if (type.getNumElements() <= maxInlineElements)
    return DenseElementsAttr::getFromRawBuffer(type, bytes.data);

  // Most weights differ in their ends already, and then need not be read.
  MLIRContext *context = type.getContext();
  auto &manager = DenseResourceElementsHandle::getManagerInterface(context);
  std::string name;
  for (auto hash : {hashOfEnds, hashOfAll}) {
    name = formatv("w{0:x-16}", hash(bytes.data));
    auto *known = manager.getBlobManager().lookup(name);
    if (!known)
      break;
    if (known->getBlob() && known->getBlob()->getData() == bytes.data)
      return DenseResourceElementsAttr::get(
          type, DenseResourceElementsHandle(
                    known, context->getLoadedDialect<BuiltinDialect>()));
  }

  auto release = [owner = std::move(bytes.owner)](void *, size_t, size_t) {};
  return DenseResourceElementsAttr::get(
      type, name,
      AsmResourceBlob(bytes.data, /*dataAlignment=*/1, std::move(release),
                      /*dataIsMutable=*/false));
}

OwnedBytes constantBytes(ElementsAttr constant) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(constant)) {
    AsmResourceBlob *blob = resource.getRawHandle().getBlob();
    return {blob ? blob->getData() : ArrayRef<char>(), nullptr};
  }
  auto dense = cast<DenseElementsAttr>(constant);
  std::string bytes;
  if (dense.getElementType().isInteger(1)) {
    for (bool bit : dense.getValues<bool>())
      bytes.push_back(static_cast<char>(bit));
  } else if (dense.isSplat()) {
    for (int64_t i = 0; i < dense.getNumElements(); ++i)
      bytes.append(dense.getRawData().begin(), dense.getRawData().end());
  } else {
    return {dense.getRawData(), nullptr};
  }
  return OwnedBytes::adopt(std::move(bytes));
}

} // namespace onnxc
