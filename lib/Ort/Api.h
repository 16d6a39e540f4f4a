// ONNX Runtime's C++ interface, as a plug-in uses it: the host hands over its
// table of functions, and no exception may cross back.

#pragma once

#include "lib/Support/Throw.h"

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

namespace onnxc::ort {

inline constexpr const char *providerName = "OnnxcExecutionProvider";

/// ONNX Runtime 1.23 has the first interface for providers that compile.
inline constexpr uint32_t oldestApi = 23;
/// The host's: 26 for ONNX Runtime 1.26.
inline uint32_t hostApi = oldestApi;

inline void check(const Ort::Status &status) {
  if (!status.IsOK())
    throw Ort::Exception(status.GetErrorMessage(), status.GetErrorCode());
}

inline OrtErrorCode codeOf(Status status) {
  return status == Status::Usage         ? ORT_INVALID_ARGUMENT
         : status == Status::Unsupported ? ORT_NOT_IMPLEMENTED
                                         : ORT_FAIL;
}

/// Calls `work`, and turns its exception into a status.
inline OrtStatus *guarded(function_ref<void()> work) noexcept {
  auto failure = [](OrtErrorCode code, const std::exception &error) {
    return Ort::GetApi().CreateStatus(code, error.what());
  };
  try {
    work();
    return nullptr;
  } catch (const Ort::Exception &error) {
    return failure(error.GetOrtErrorCode(), error);
  } catch (const Error &error) {
    return failure(codeOf(error.status), error);
  } catch (const std::exception &error) {
    return failure(ORT_FAIL, error);
  }
}

} // namespace onnxc::ort
