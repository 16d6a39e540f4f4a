// Runs an artifact's jobs on ONNX Runtime's thread pool.
//
// A parallel loop of that pool costs about a microsecond more than one of
// onnxc's own, and gives each job to any thread, whatever its cache holds. So a
// model of many short launches borrows the threads once, for its whole run.

#pragma once

#include "lib/Ort/Settings.h"
#include "onnxc/runtime.h"

#include <atomic>
#include <chrono>

namespace onnxc::ort {

class PoolExecutor : public onnxc_executor {
public:
  explicit PoolExecutor(const Settings &settings);

  /// ONNX Runtime does not tell its pool's size. So this counts the threads
  /// that answer a call, and does so again, ever more rarely, in case some were
  /// busy. It returns whether `threads` has grown.
  bool recount(OrtKernelContext *call);

  /// Calls `work`, during which this is the executor for `call`'s pool.
  void serve(OrtKernelContext *call, function_ref<void()> work);

private:
  /// Where one borrowed thread finds its job.
  struct alignas(64) Seat {
    enum State : uint8_t { Idle, Offered, Taken };
    std::atomic<State> state = Idle;

    bool take() {
      State offered = Offered;
      return state == Offered && state.compare_exchange_strong(offered, Taken);
    }
  };

  void loopOnPool(int32_t count, function_ref<void(int32_t)> body) const;
  void loopOnSeats(int32_t count, function_ref<void(int32_t)> body);
  void borrowThreadsFor(function_ref<void()> work);

  using Clock = std::chrono::steady_clock;
  Clock::time_point nextCount;
  Clock::duration pause = std::chrono::milliseconds(250);

  OrtKernelContext *current = nullptr;
  /// One for each CPU.
  std::vector<Seat> seats;
  function_ref<void(int32_t)> offer;
  /// How many loops this run has had.
  int64_t loops = 0;
  bool maySpin, borrows = false;
};

} // namespace onnxc::ort
