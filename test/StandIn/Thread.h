// A thread of a kernel, and what its retargeted code sees of the stand-in.

#pragma once

#include "test/StandIn/Device.h"
#include "test/StandIn/Fiber.h"

#include <array>

namespace onnxc::standin {

class Grid;
struct Operation;

constexpr unsigned warpSize = 32;

using Dim3 = std::array<uint32_t, 3>;

/// The state that generated code reads and writes, at these offsets.
struct Registers {
  /// Of the operation in hand. A pointer is generic, and takes two words.
  uint32_t operands[10], results[4];
  Dim3 tid, ntid, ctaid, nctaid;
  uint32_t laneid, warpsize;
};

/// A retargeted kernel, which runs one thread.
using Entry = void(Registers *thread, const uint64_t *arguments);

/// A cp.async that has been issued and not yet waited for.
struct PendingCopy {
  char *to;
  const char *from;
  uint32_t size, sourceSize;
  uint64_t group;
};

struct Thread : Registers, Fiber {
  /// The lanes that fill up a block's last warp are absent.
  enum class State { Absent, Ready, Waiting, Exited };

  State state = State::Absent;
  /// What it waits at, and which of the kernel's calls of an intrinsic that is.
  const Operation *operation = nullptr;
  uint32_t site = 0;

  Grid *grid = nullptr;
  const Device *device = nullptr;
  char *stack = nullptr, *localMemory = nullptr;

  std::vector<PendingCopy> copies;
  uint64_t committedGroups = 0;
};

/// What generated code calls. After a fault, none of these returns.
namespace hooks {

/// The host's bytes for a load or a store.
char *translate(Registers *thread, uint64_t address, uint64_t size,
                uint32_t alignment, uint32_t isStore);
char *translateShared(Registers *thread, uint32_t address, uint64_t size,
                      uint32_t alignment, uint32_t isStore);

/// Turns the thread's operands into its results, waiting for others if need be.
void perform(Registers *thread, const Operation *operation, uint32_t site);

void trap(Registers *thread, const char *reason);

constexpr const char *translateName = "stand_in.translate",
                     *translateSharedName = "stand_in.translate_shared",
                     *performName = "stand_in.perform",
                     *trapName = "stand_in.trap";

} // namespace hooks

} // namespace onnxc::standin
