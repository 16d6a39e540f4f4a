// Coroutines with stacks of their own, for x86-64.

#pragma once

#include "llvm/Support/ErrorHandling.h"

#include <sys/mman.h>
#include <vector>

namespace onnxc::standin {

/// Where a computation that is not running will go on.
class Fiber {
public:
  /// Is given the operands of the `switchTo` that starts it. Must not return.
  using Body = void(Fiber &from, Fiber &self);

  void prepare(Body *body, char *stackTop) {
    sp = stackTop - sizeof(void *); // As if after a call.
    fp = nullptr;
    ip = reinterpret_cast<void *>(body);
  }

  /// Suspends the running computation in this fiber. Neither calling nor
  /// returning keeps the processor's prediction of returns intact.
  void switchTo(Fiber &next) {
    Fiber *from = this, *to = &next;
    asm volatile("lea 1f(%%rip), %%rax\n"
                 "mov %%rsp, (%0)\n"
                 "mov %%rbp, 8(%0)\n"
                 "mov %%rax, 16(%0)\n"
                 "mov (%1), %%rsp\n"
                 "mov 8(%1), %%rbp\n"
                 "jmp *16(%1)\n"
                 "1:"
                 : "+D"(from), "+S"(to)
                 :
                 : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12",
                   "r13", "r14", "r15", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4",
                   "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11",
                   "xmm12", "xmm13", "xmm14", "xmm15", "cc", "memory");
  }

private:
  void *sp = nullptr, *fp = nullptr, *ip = nullptr;
};

/// Stacks, known by their tops and never unmapped. The last to be given back is
/// the first to be taken, so threads that never wait all run on the same one.
class StackPool {
public:
  char *take() {
    if (idle.empty())
      return map();
    char *top = idle.back();
    idle.pop_back();
    return top;
  }

  void giveBack(char *top) { idle.push_back(top); }

private:
  char *map() {
    constexpr size_t size = 1 << 20, guard = 64 << 10;
    void *base = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED || mprotect(base, guard, PROT_NONE))
      llvm::report_bad_alloc_error("no address space for a thread's stack");
    // Staggered, or the tops would all compete for the same sets of the cache.
    return static_cast<char *>(base) + size - numMapped++ % 128 * 576;
  }

  std::vector<char *> idle;
  size_t numMapped = 0;
};

} // namespace onnxc::standin
