#include "lib/Ort/PoolExecutor.h"

#include "llvm/Support/Threading.h"

#include <thread>

namespace onnxc::ort {

static void spinUntil(function_ref<bool()> holds) {
  constexpr unsigned triesPerYield = 1 << 12;
  for (unsigned tries = 1; !holds(); ++tries)
    if (tries % triesPerYield == 0)
      std::this_thread::yield();
}

PoolExecutor::PoolExecutor(const Settings &settings)
    : onnxc_executor{},
      seats(llvm::hardware_concurrency().compute_thread_count()),
      maySpin(settings.maySpin) {
  threads = 1;
  parallel_for = [](onnxc_executor *base, void (*job)(void *, int32_t),
                    void *argument, int32_t count) {
    auto &self = *static_cast<PoolExecutor *>(base);
    auto body = [=](int32_t index) { job(argument, index); };
    ++self.loops;
    if (self.borrows)
      self.loopOnSeats(count, body);
    else
      self.loopOnPool(count, body);
  };
}

bool PoolExecutor::recount(OrtKernelContext *call) {
  auto cpus = static_cast<int32_t>(seats.size());
  if (threads == cpus || Clock::now() < nextCount)
    return false;
  Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(1);
  nextCount = deadline + (pause *= 2);
  std::atomic<int32_t> present = 0;
  current = call;
  loopOnPool(cpus, [&](int32_t) {
    present += Clock::now() < deadline;
    while (present < cpus && Clock::now() < deadline)
      std::this_thread::yield();
  });
  return std::exchange(threads, std::max<int32_t>(threads, present)) < present;
}

void PoolExecutor::loopOnPool(int32_t count,
                              function_ref<void(int32_t)> body) const {
  auto call = [](void *data, size_t index) {
    (*static_cast<decltype(body) *>(data))(static_cast<int32_t>(index));
  };
  // It fails only for a null argument.
  Ort::Status status(Ort::GetApi().KernelContext_ParallelFor(
      current, call, count, /*num_batch=*/0, &body));
}

/// A seat may be empty, so the caller does the jobs that nobody has taken.
void PoolExecutor::loopOnSeats(int32_t count,
                               function_ref<void(int32_t)> body) {
  offer = body;
  for (int32_t index : llvm::seq(1, count))
    seats[index].state = Seat::Offered;
  body(0);
  for (int32_t index : llvm::seq(1, count)) {
    Seat &seat = seats[index];
    if (seat.take()) {
      body(index);
      seat.state = Seat::Idle;
    }
    spinUntil([&] { return seat.state == Seat::Idle; });
  }
}

/// The first thread to arrive does `work`, so none waits for one to come.
void PoolExecutor::borrowThreadsFor(function_ref<void()> work) {
  std::atomic<int32_t> arrivals = 0;
  std::atomic<bool> isOver = false;
  loopOnPool(threads, [&](int32_t) {
    int32_t index = arrivals++;
    if (index == 0) {
      work();
      isOver = true;
    }
    spinUntil([&] {
      if (seats[index].take()) {
        offer(index);
        seats[index].state = Seat::Idle;
      }
      return isOver.load();
    });
  });
}

void PoolExecutor::serve(OrtKernelContext *call, function_ref<void()> work) {
  constexpr std::chrono::microseconds shortLaunch(250);
  current = call;
  loops = 0;
  Clock::time_point start = Clock::now();
  if (borrows)
    borrowThreadsFor(work);
  else
    work();
  // The next run is likely to be like this one.
  borrows = maySpin && loops > 1 && Clock::now() - start < loops * shortLaunch;
}

} // namespace onnxc::ort
