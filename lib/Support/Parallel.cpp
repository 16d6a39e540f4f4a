#include "lib/Support/Parallel.h"

#include "llvm/Support/Threading.h"
#include "llvm/Support/thread.h"

#include <atomic>
#include <exception>
#include <vector>

namespace onnxc {

unsigned Jobs::count() const {
  return llvm::hardware_concurrency(limit).compute_thread_count();
}

void Jobs::forEach(size_t size, function_ref<void(size_t)> task) const {
  std::vector<std::exception_ptr> errors(size);
  std::atomic<size_t> next = 0;
  auto work = [&] {
    for (size_t index = next++; index < size; index = next++) {
      try {
        task(index);
      } catch (...) {
        errors[index] = std::current_exception();
        next = size;
      }
    }
  };

  constexpr unsigned stackBytes = 64 << 20; // LLVM recurses on long chains.
  std::vector<llvm::thread> helpers;
  while (helpers.size() + 1 < std::min<size_t>(count(), size))
    helpers.emplace_back(std::optional(stackBytes), work);
  work();
  for (llvm::thread &helper : helpers)
    helper.join();
  for (const std::exception_ptr &error : errors)
    if (error)
      std::rethrow_exception(error);
}

} // namespace onnxc
