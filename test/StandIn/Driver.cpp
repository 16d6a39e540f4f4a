#include "test/StandIn/Driver.h"

#include "llvm/Support/JSON.h"

#include <cstdio>

namespace onnxc::standin {

Driver::Driver() {
  llvm::StringRef gpu(std::getenv("ONNXC_STAND_IN_GPU"));
  if (!gpu.empty() &&
      (!gpu.consume_front("sm_") || gpu.getAsInteger(10, device.capability)))
    device.capability = 0;
}

/// Never destroyed, because a program may use the GPU while it exits.
Driver &Driver::get() {
  static Driver &driver = *new Driver;
  return driver;
}

void Driver::report(const std::string &description) {
  std::fprintf(stderr, "stand-in: %s\n", description.c_str());
  lastFault = description;
}

void Driver::check(Needs needs) const {
  if (needs >= Needs::Initialization && !isInitialized)
    fail(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
  if (needs >= Needs::CurrentContext && numPushes == 0)
    fail(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  if (needs >= Needs::CurrentContext && !context)
    fail(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context has been released");
}

CUresult Driver::call(const char *function, Needs needs, Acts acts,
                      llvm::function_ref<void(Driver &)> body) {
  return control([&](Driver &driver) {
    auto findFault = [&]() -> const Failure * {
      if (needs != Needs::CurrentContext || !driver.context)
        return nullptr;
      const std::optional<Failure> &fault = driver.context->streams.fault;
      return fault ? &*fault : nullptr;
    };
    ++driver.counts[function];
    driver.isInjecting = --driver.callsUntilFailure == 0;
    bool hadFaulted = findFault();

    try {
      driver.check(needs);
      if (acts == Acts::Always || !(driver.isInjecting || hadFaulted))
        body(driver);
    } catch (const Failure &failure) {
      if (*failure.what() && !hadFaulted)
        driver.report(llvm::formatv("{0}: {1}", function, failure.what()));
      return failure.code;
    }

    if (const Failure *fault = findFault()) {
      if (!hadFaulted)
        driver.report(fault->what());
      return fault->code;
    }
    if (!driver.isInjecting)
      return CUDA_SUCCESS;
    return llvm::StringRef(function) == "cuMemAlloc_v2"
               ? CUDA_ERROR_OUT_OF_MEMORY
               : CUDA_ERROR_UNKNOWN;
  });
}

} // namespace onnxc::standin

using onnxc::standin::Driver;

const char *stand_in_count_blocks(uint64_t blocks) {
  static std::string text;
  return Driver::control([&](Driver &driver) {
    llvm::json::Object all;
    for (const auto &[kernel, counts] : std::exchange(driver.device.counts, {}))
      all[kernel] =
          llvm::json::Object{{"instructions", counts.instructions},
                             {"shared_requests", counts.sharedRequests},
                             {"bank_conflicts", counts.bankConflicts},
                             {"global_requests", counts.globalRequests},
                             {"sectors", counts.sectors},
                             {"global_bytes", counts.globalBytes}};
    driver.device.countedBlocks = blocks;
    driver.device.memory.allowsUnwritten = blocks > 0;
    text = llvm::formatv("{0}", llvm::json::Value(std::move(all)));
    return text.c_str();
  });
}

void stand_in_set_device(int major, int minor, uint64_t memoryBytes) {
  Driver::control([&](Driver &driver) {
    driver.device.capability = major > 0 ? 10 * major + minor : 0;
    driver.device.capacity = memoryBytes;
  });
}

void stand_in_fail_call(int64_t n) {
  Driver::control([&](Driver &driver) { driver.callsUntilFailure = n; });
}

int64_t stand_in_count(const char *function) {
  return Driver::control([&](Driver &driver) {
    int64_t total = 0;
    for (const auto &[name, count] : driver.counts)
      if (!function || name == function)
        total += count;
    return total;
  });
}

int64_t stand_in_live_objects() {
  return Driver::control([](Driver &driver) {
    int64_t total = driver.numLeaked + Driver::numPushes;
    if (driver.context)
      total += driver.context->numRetains + driver.context->numObjects();
    return total;
  });
}

uint64_t stand_in_high_water() {
  return Driver::control([](Driver &driver) {
    return std::exchange(driver.highWater,
                         driver.context ? driver.context->allocatedBytes : 0);
  });
}

const char *stand_in_last_fault() {
  return Driver::control(
      [](Driver &driver) { return driver.lastFault.c_str(); });
}
