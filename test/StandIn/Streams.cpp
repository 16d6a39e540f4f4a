#include "test/StandIn/Streams.h"

#include <set>
#include <utility>

namespace onnxc::standin {

Streams::Stream &Streams::find(CUstream stream) {
  return stream == legacyStream ? legacy : streams[stream];
}

void Streams::destroy(CUstream stream) {
  drain(stream);
  streams.erase(stream);
}

void Streams::submit(CUstream handle, Work work) {
  if (handle == legacyStream)
    forbidImplicitCapture();
  Stream &stream = find(handle);
  if (!stream.capture)
    queue.push_back({handle, stream.isBlocking, std::move(work)});
  else if (stream.capture->isInvalidated)
    throw Failure(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  else
    stream.capture->graph.push_back(std::move(work));
}

Mark Streams::mark(CUstream stream) {
  forbidCapture(stream);
  submit(stream, [] {});
  return queue.back().mark = ++lastMark;
}

void Streams::await(CUstream stream, Mark mark) {
  forbidCapture(stream);
  submit(stream, [] {});
  queue.back().awaited = mark;
}

void Streams::runDue() {
  try {
    for (Queued &queued : queue)
      if (queued.isDue && !fault)
        queued.work();
  } catch (const Failure &failure) {
    fault = failure;
  }
  std::erase_if(queue, [](const Queued &queued) { return queued.isDue; });
}

/// From the last work back to the first, it finds all that is waited for. A
/// blocking stream waits for the legacy one, which waits for all that block.
void Streams::drain(CUstream stream) {
  queue.push_back({stream, find(stream).isBlocking, [] {}});
  std::set<CUstream> awaitedStreams{stream};
  std::set<Mark> awaitedMarks;
  bool awaitsBlocking = false;
  for (Queued &queued : llvm::reverse(queue)) {
    queued.isDue = awaitedStreams.contains(queued.stream) ||
                   (queued.mark && awaitedMarks.contains(queued.mark)) ||
                   (queued.isBlocking && awaitsBlocking);
    if (!queued.isDue)
      continue;
    awaitedStreams.insert(
        {queued.stream, queued.isBlocking ? legacyStream : stream});
    awaitedMarks.insert(queued.awaited);
    awaitsBlocking |= queued.stream == legacyStream;
  }
  runDue();
}

void Streams::synchronize(CUstream stream) {
  forbidCapture(stream);
  forbidCaptures();
  if (stream == legacyStream)
    forbidImplicitCapture();
  drain(stream);
}

void Streams::synchronizeAll() {
  forbidCaptures();
  for (Queued &queued : queue)
    queued.isDue = true;
  runDue();
}

void Streams::beginCapture(CUstream stream, CUstreamCaptureMode mode) {
  if (stream == legacyStream)
    fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
         "the legacy stream cannot be captured");
  if (isCapturing(stream))
    fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is being captured already");
  find(stream).capture = {mode, std::this_thread::get_id()};
}

Graph Streams::endCapture(CUstream stream) {
  std::optional<Capture> capture = std::exchange(find(stream).capture, {});
  if (!capture)
    fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
  if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
      capture->thread != std::this_thread::get_id())
    fail(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD,
         "another thread began the capture");
  if (capture->isInvalidated)
    throw Failure(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  return std::move(capture->graph);
}

bool Streams::isCapturing(CUstream stream) {
  return find(stream).capture.has_value();
}

void Streams::forbidCapture(CUstream stream) {
  if (std::optional<Capture> &capture = find(stream).capture) {
    capture->isInvalidated = true;
    fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a stream is being captured");
  }
}

void Streams::forbidCaptures() {
  for (auto &[handle, stream] : streams)
    if (stream.capture &&
        (stream.capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL ||
         stream.capture->thread == std::this_thread::get_id()))
      forbidCapture(handle);
}

void Streams::forbidImplicitCapture() {
  for (auto &[handle, stream] : streams)
    if (stream.capture && stream.isBlocking) {
      stream.capture->isInvalidated = true;
      fail(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
           "the legacy stream is used while a blocking one is being captured");
    }
}

} // namespace onnxc::standin
