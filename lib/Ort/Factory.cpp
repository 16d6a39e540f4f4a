// The two functions by which ONNX Runtime loads a plug-in, and the factory that
// offers the provider for the CPU.

#include "lib/Ort/ExecutionProvider.h"

namespace onnxc::ort {

static OrtEpFactory makeFactory() {
  OrtEpFactory factory{};
  factory.ort_version_supported = oldestApi;
  factory.GetName = [](const OrtEpFactory *) noexcept { return providerName; };
  factory.GetVendor = [](const OrtEpFactory *) noexcept { return "onnxc"; };
  factory.GetVendorId = [](const OrtEpFactory *) noexcept { return 0U; };
  factory.GetVersion = [](const OrtEpFactory *) noexcept {
    return ONNXC_VERSION;
  };
  factory.GetSupportedDevices = [](OrtEpFactory *self,
                                   const OrtHardwareDevice *const *hardware,
                                   size_t hardwareCount, OrtEpDevice **devices,
                                   size_t capacity, size_t *count) noexcept {
    *count = 0;
    return guarded([&] {
      for (const OrtHardwareDevice *each : ArrayRef(hardware, hardwareCount))
        if (Ort::ConstHardwareDevice device(each);
            device.Type() == OrtHardwareDeviceType_CPU && capacity > 0 &&
            *count == 0)
          devices[(*count)++] = Ort::EpDevice(*self, device).release();
    });
  };
  factory.CreateEp = [](OrtEpFactory *, const OrtHardwareDevice *const *,
                        const OrtKeyValuePairs *const *, size_t,
                        const OrtSessionOptions *options,
                        const OrtLogger *logger, OrtEp **provider) noexcept {
    return guarded([&] {
      *provider = std::make_unique<ExecutionProvider>(
                      Ort::ConstSessionOptions(options), logger)
                      .release();
    });
  };
  factory.ReleaseEp = [](OrtEpFactory *, OrtEp *provider) noexcept {
    delete static_cast<ExecutionProvider *>(provider);
  };

  // Its tensors are in ONNX Runtime's own memory.
  factory.CreateAllocator = [](OrtEpFactory *, const OrtMemoryInfo *,
                               const OrtKeyValuePairs *,
                               OrtAllocator **allocator) noexcept {
    *allocator = nullptr;
    return OrtStatusPtr{};
  };
  factory.ReleaseAllocator = [](OrtEpFactory *, OrtAllocator *) noexcept {};
  factory.CreateDataTransfer = [](OrtEpFactory *,
                                  OrtDataTransferImpl **transfer) noexcept {
    *transfer = nullptr;
    return OrtStatusPtr{};
  };
  factory.IsStreamAware = [](const OrtEpFactory *) noexcept { return false; };
  return factory;
}

extern "C" OrtStatus *CreateEpFactories(const char * /*registeredName*/,
                                        const OrtApiBase *base,
                                        const OrtLogger * /*logger*/,
                                        OrtEpFactory **factories,
                                        size_t capacity, size_t *count) {
  // Asking for a table that the host lacks would make it print a complaint.
  StringRef minor = StringRef(base->GetVersionString()).split('.').second;
  if (minor.consumeInteger(10, hostApi) || hostApi < oldestApi)
    return base->GetApi(1)->CreateStatus(
        ORT_FAIL, "onnxc's provider needs ONNX Runtime 1.23 or later");
  Ort::InitApi(base->GetApi(std::min<uint32_t>(hostApi, ORT_API_VERSION)));
  return guarded([&] {
    *count = 0;
    if (capacity > 0)
      factories[(*count)++] = new OrtEpFactory(makeFactory());
  });
}

extern "C" OrtStatus *ReleaseEpFactory(OrtEpFactory *factory) {
  delete factory;
  return nullptr;
}

} // namespace onnxc::ort
