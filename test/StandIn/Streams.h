// The streams of a context. Work is put off until something waits for it.

#pragma once

#include "test/StandIn/Handles.h"
#include "test/StandIn/StandIn.h"

#include <functional>
#include <optional>
#include <thread>
#include <vector>

namespace onnxc::standin {

/// A copy or a launch. What it throws is a fault of the device.
using Work = std::function<void()>;
using Graph = std::vector<Work>;

/// A place in the work of all streams, which an event stands for. Zero is
/// before all.
using Mark = uint64_t;

/// The null stream. It is ordered with all others but the non-blocking ones.
constexpr CUstream legacyStream = 0;

class Streams {
public:
  CUstream create(bool isBlocking) { return streams.add(isBlocking); }
  void destroy(CUstream stream);
  size_t size() const { return streams.size(); }

  /// Queues `work`, or records it if the stream is being captured.
  void submit(CUstream stream, Work work);

  /// Marks the end of a stream's work so far, and has another wait for that.
  Mark mark(CUstream stream);
  void await(CUstream stream, Mark mark);

  /// Runs the stream's work, and no other that this does not depend on.
  void synchronize(CUstream stream);
  void synchronizeAll();

  void beginCapture(CUstream stream, CUstreamCaptureMode mode);
  Graph endCapture(CUstream stream);
  bool isCapturing(CUstream stream);

  /// Fails and invalidates the capture, if `stream` is being captured.
  void forbidCapture(CUstream stream);

  /// Likewise for all captures that bar this thread from allocating and from
  /// synchronizing: its own, and those of global mode.
  void forbidCaptures();

  /// The first fault. No work runs after it.
  std::optional<Failure> fault;

private:
  struct Capture {
    CUstreamCaptureMode mode;
    std::thread::id thread;
    Graph graph = {};
    bool isInvalidated = false;
  };
  struct Stream {
    bool isBlocking;
    std::optional<Capture> capture = {};
  };
  struct Queued {
    CUstream stream;
    bool isBlocking;
    Work work;
    Mark mark = 0, awaited = 0;
    bool isDue = false;
  };

  Stream &find(CUstream stream);
  void forbidImplicitCapture();
  void drain(CUstream stream);
  void runDue();

  Stream legacy = {true};
  Handles<Stream> streams{"stream"};
  std::vector<Queued> queue;
  Mark lastMark = 0;
};

} // namespace onnxc::standin
