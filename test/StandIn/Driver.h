// The driver's state, and what every call into it goes through.

#pragma once

#include "test/StandIn/LoadedModule.h"
#include "test/StandIn/Streams.h"

#include <mutex>

namespace onnxc::standin {

/// The primary context, which lasts from its first retain to its last release.
struct Context {
  size_t numObjects() const {
    return allocations.size() + modules.size() + streams.size() +
           graphs.size() + execs.size() + events.size();
  }

  int64_t numRetains = 0;
  std::map<CUdeviceptr, Allocation> allocations;
  uint64_t allocatedBytes = 0;
  Handles<LoadedModule> modules{"module"};
  Handles<std::weak_ptr<Kernel>> functions{"function"};
  Handles<Graph> graphs{"graph"}, execs{"executable graph"};
  Handles<Mark> events{"event"};
  Streams streams;
};

constexpr CUcontext primaryContext = 0xC0DA;

/// What must hold before a call acts. Each includes the one before it.
enum class Needs { Nothing, Initialization, CurrentContext };

/// Whether a call acts although it is made to fail, or the device has faulted.
enum class Acts { UnlessFailing, Always };

class Driver {
public:
  /// Counts a call of `function`, and runs `body` with the lock held.
  static CUresult call(const char *function, Needs needs, Acts acts,
                       llvm::function_ref<void(Driver &)> body);

  /// Runs one of the controls with the lock held.
  template <typename Body>
  static auto control(Body body) {
    Driver &driver = get();
    std::lock_guard lock(driver.mutex);
    return body(driver);
  }

  /// Whether the call in hand will fail, whatever its body does.
  bool isFailing() const {
    return isInjecting || (context && context->streams.fault);
  }

  /// Prints a mistake, and keeps it for `stand_in_last_fault`.
  void report(const std::string &description);

  Device device;
  bool isInitialized = false;
  std::optional<Context> context;
  /// The depth of this thread's stack of contexts, all of which are the
  /// primary.
  static inline thread_local int64_t numPushes = 0;

  llvm::StringMap<int64_t> counts;
  int64_t callsUntilFailure = 0, numLeaked = 0;
  uint64_t highWater = 0;
  std::string lastFault;

private:
  Driver();
  static Driver &get();
  void check(Needs needs) const;

  std::mutex mutex;
  bool isInjecting = false;
};

} // namespace onnxc::standin
