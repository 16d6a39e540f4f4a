// What planning asks about the devices that a model is compiled for.
//
// A model always has a host, whose program evaluates sizes, takes branches and
// launches kernels. It may also have an accelerator. Passes know neither by
// name: they find the Device of an op, and ask it.

#pragma once

#include "mlir/Pass/Pass.h"
#include "passes/Strategy.h"

namespace onnxc {

/// A processor that kernels run on, with its strategies. The defaults describe
/// a simple one that shares the host's memory.
class Device : public Target {
public:
  /// As in the IR, in reports and in `--memory-budget`: "cuda".
  virtual StringRef name() const = 0;
  /// As in messages: "GPU".
  virtual StringRef kind() const = 0;

  /// Whether it can have a kernel for a graph op. The host runs the others.
  virtual bool canRun(Operation *) const { return true; }

  /// Whether its kernels work on the host's buffers. If not, it has an arena
  /// and weights of its own, and tensors are transferred to and from it.
  virtual bool sharesHostMemory() const { return true; }

  /// Those of `f16` and `bf16` in which it should multiply a model of that
  /// type.
  virtual SmallVector<std::string> halfTypes() const { return {}; }
  /// Whether its kernels should keep the f32 tensors between products in this
  /// narrower type.
  virtual bool storesResultsAs(Type) const { return false; }

  /// The most ops in one kernel. An epilogue is emitted once for each
  /// accumulator, so it must stay modest.
  virtual size_t maxFusedOps() const { return 48; }

  /// Whether it has an instruction that converts f16 to f32.
  virtual bool widensF16() const { return true; }
  /// About what its products reach in f32.
  virtual int64_t multiplyAddsPerCycle() const { return 16; }

  /// Whether it has so little memory, and so few cores, that a kernel should
  /// give up threads in order to overwrite its input.
  virtual bool overlapsBuffers() const { return false; }

  /// If not zero, a chain of layers runs faster in strips of so many bytes.
  virtual int64_t cacheBytes() const { return 0; }

  /// If not zero, it is idle in part unless a kernel has so many independent
  /// tiles, and long sums with few results should be divided.
  virtual int64_t enoughBlocks() const { return 0; }

  /// Whether it can record consecutive launches and replay them as one. The
  /// plan then avoids steps of the host between them.
  virtual bool replaysLaunches() const { return false; }

  /// The pass that generates its kernels, and replaces their launches by
  /// `plan.dispatch`. Null if they are emitted with the host's program.
  virtual std::unique_ptr<Pass> createEmitPass() const { return nullptr; }

  /// What marks its ops in the IR. Null for the host.
  plan::DeviceAttr attribute(MLIRContext *context) const {
    return name() == plan::hostName
               ? plan::host
               : plan::DeviceAttr::get(context, name(), sharesHostMemory());
  }
};

/// A device that owns its strategies, which are all of one kind.
template <typename Kind>
class DeviceWith : public Device {
public:
  ArrayRef<const Strategy *> strategies() const override { return all; }

  /// Null if it has no strategy of this name.
  const Kind *named(StringRef name) const {
    auto found = llvm::find_if(
        all, [&](const Strategy *strategy) { return strategy->name == name; });
    return found == all.end() ? nullptr : static_cast<const Kind *>(*found);
  }

protected:
  using Filter = function_ref<bool(StringRef strategy)>;

  /// The strategy replaces an earlier one with the same name.
  void add(std::unique_ptr<Kind> strategy, Filter isWanted) {
    llvm::erase_if(all, [&](const Strategy *other) {
      return other->name == strategy->name;
    });
    if (!isWanted || isWanted(strategy->name))
      all.push_back(owned.emplace_back(std::move(strategy)).get());
  }

private:
  std::vector<std::unique_ptr<Kind>> owned;
  std::vector<const Strategy *> all;
};

/// The devices of one compile. As a Target, it has the strategies of them all.
class Devices : public Target {
public:
  /// The host comes first. A device must outlive this set.
  void add(const Device &device) {
    devices.push_back(&device);
    llvm::append_range(allStrategies, device.strategies());
  }

  ArrayRef<const Strategy *> strategies() const override {
    return allStrategies;
  }

  const Device &host() const { return *devices.front(); }
  ArrayRef<const Device *> accelerators() const {
    return ArrayRef(devices).drop_front();
  }
  /// The one that should run as much of the model as it can: the accelerator,
  /// or else the host.
  const Device &preferred() const { return *devices.back(); }

  /// The device that an op is placed on, or that a model is planned for. The
  /// host stands in for one that is not in this set.
  const Device &of(Operation *op) const {
    StringRef name = plan::nameOf(plan::deviceOf(op));
    const auto *found = llvm::find_if(
        devices, [&](const Device *device) { return device->name() == name; });
    return found == devices.end() ? host() : **found;
  }

private:
  SmallVector<const Device *, 2> devices;
  std::vector<const Strategy *> allStrategies;
};

} // namespace onnxc
