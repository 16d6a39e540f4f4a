// What the threads of a warp or of a block do together.

#include "test/StandIn/Ptx/Decoder.h"

namespace onnxc::standin {

static Action shuffle(Decoder &d) {
  d.ignore({"sync", "b32"});
  StringRef mode = d.takeOneOf({"up", "down", "bfly", "idx"});
  SmallVector<Register> to = d.values(0);
  to.push_back(Sink);
  d.synchronizes(d.value(4));
  return [=, source = d.value(1), b = d.value(2), c = d.value(3)](Warp &warp,
                                                                  Mask active) {
    Lanes values, isValid;
    forEachLane(active, [&](unsigned own) {
      int lane = static_cast<int>(own),
          operand = static_cast<int>(warp[b][own] & 31),
          segment = static_cast<int>(warp[c][own] >> 8 & 31),
          limit = (lane & segment) |
                  (static_cast<int>(warp[c][own] & 31) & ~segment);
      int other = mode == "bfly"   ? lane ^ operand
                  : mode == "up"   ? lane - operand
                  : mode == "down" ? lane + operand
                                   : (lane & segment) | (operand & ~segment);
      isValid[own] = mode == "up" ? other >= limit : other <= limit;
      other = isValid[own] ? other : lane;
      if (!(active >> other & 1))
        fail(CUDA_ERROR_LAUNCH_FAILED,
             "lane {0} reads lane {1}, which does not take part", lane, other);
      values[own] = warp[source][other];
    });
    warp.assign(to[0], values, active);
    warp.assign(to[1], isValid, active);
    return Flow::Next;
  };
}

static Action vote(Decoder &d) {
  d.ignore({"sync", "pred", "b32"});
  StringRef mode = d.takeOneOf({"all", "any", "ballot"});
  d.synchronizes(d.value(2));
  return [=, to = d.value(0), predicate = d.value(1),
          members = d.value(2)](Warp &warp, Mask active) {
    Mask votes = warp.lanesWhere(predicate);
    forEachLane(active, [&](unsigned lane) {
      Mask voters = warp[members][lane] & active, yes = votes & voters;
      warp[to][lane] = mode == "all"   ? yes == voters
                       : mode == "any" ? yes != 0
                                       : yes;
    });
    return Flow::Next;
  };
}

static Action elect(Decoder &d) {
  d.needs(90);
  d.take("sync");
  d.synchronizes(d.value(1));
  return [to = d.values(0)](Warp &warp, Mask active) {
    unsigned leader = std::countr_zero(active);
    forEachLane(active, [&](unsigned lane) {
      warp[to.front()][lane] = leader;
      warp[to.back()][lane] = lane == leader;
    });
    return Flow::Next;
  };
}

/// Returns the round that it has arrived in.
static uint64_t arrive(Barrier &barrier, Warp &warp, Mask active, Mask votes,
                       uint32_t expected) {
  barrier.gathered.join(warp.release());
  barrier.votes += std::popcount(active & votes);
  barrier.arrived += std::popcount(active);
  if (barrier.arrived < expected)
    return barrier.round;
  barrier.released = barrier.gathered;
  barrier.lastVotes = std::exchange(barrier.votes, 0);
  barrier.lastArrived = std::exchange(barrier.arrived, 0);
  return barrier.round++;
}

/// A thread that has exited never arrives, so it makes the barrier divergent.
static Action barrier(Decoder &d) {
  d.ignore({"sync", "cta", "aligned", "pred", "u32"});
  if (d.take("warp")) {
    d.synchronizes(d.value(0));
    return [](Warp &warp, Mask) { return warp.release(), Flow::Next; };
  }
  d.synchronizesWarp();
  bool waits = !d.take("arrive"), reduces = d.take("red");
  StringRef mode = reduces ? d.takeOneOf({"and", "or", "popc"}) : "";
  size_t count = d.operands().size();
  bool hasThreads = count == (reduces ? 4 : 2);
  return [=, to = reduces ? d.value(0) : Sink, name = d.value(reduces),
          threads = d.value(reduces + 1),
          predicate = d.value(count - 1)](Warp &warp, Mask active) {
    Barrier &barrier = warp.block->barriers[warp[name][0] % 16];
    if (!warp.awaitedRound)
      warp.awaitedRound =
          arrive(barrier, warp, active, warp.lanesWhere(predicate),
                 hasThreads ? warp[threads][0] : warp.block->numThreads);
    if (waits && warp.awaitedRound == barrier.round)
      return Flow::Wait;
    warp.awaitedRound.reset();
    if (waits)
      warp.clock.join(barrier.released);
    warp[to].fill(mode == "and"  ? barrier.lastVotes == barrier.lastArrived
                  : mode == "or" ? barrier.lastVotes > 0
                                 : barrier.lastVotes);
    return Flow::Next;
  };
}

Action decodeCollective(Decoder &d) {
  StringRef op = d.opcode();
  if (op == "fence" || op == "membar") {
    d.ignore({"proxy", "async", "shared", "mbarrier_init", "release", "acq_rel",
              "sc", "cta", "cluster", "gpu", "gl", "sys"});
    return doNothing();
  }
  return op == "shfl"                     ? shuffle(d)
         : op == "vote"                   ? vote(d)
         : op == "elect"                  ? elect(d)
         : op == "bar" || op == "barrier" ? barrier(d)
                                          : nullptr;
}

} // namespace onnxc::standin
