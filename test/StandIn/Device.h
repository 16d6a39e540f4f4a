// The GPU that is stood in for.

#pragma once

#include "test/StandIn/Ptx/Block.h"

namespace onnxc::standin {

/// The shared memory that a block may have without asking for more.
constexpr uint64_t defaultSharedLimit = 48 << 10;

/// The figures of a typical GPU of one compute capability.
struct Model {
  int capability;
  int sharedLimit;
};

struct Device {
  /// That of the newest known capability that is not above the device's.
  const Model &model() const {
    static constexpr Model models[] = {
        {120, 99 << 10}, {100, 227 << 10}, {90, 227 << 10}, {89, 99 << 10},
        {87, 163 << 10}, {86, 99 << 10},   {80, 163 << 10}, {75, 64 << 10},
        {70, 96 << 10},  {0, 48 << 10}};
    const Model *model = models;
    while (model->capability > capability)
      ++model;
    return *model;
  }

  /// 75 for sm_75, or 0 if there is no device.
  int capability = 90;
  uint64_t capacity = 4ULL << 30;
  Memory memory;

  /// If not zero, a launch runs only so many of its blocks, and adds what they
  /// do to the counts of its kernel.
  uint64_t countedBlocks = 0;
  std::map<std::string, Counts> counts;
};

} // namespace onnxc::standin
