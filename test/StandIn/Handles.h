// The objects of one kind that the driver has handed out.

#pragma once

#include "test/StandIn/Ptx/Failure.h"

#include <map>

namespace onnxc::standin {

/// No two objects ever have the same handle, even if they differ in kind.
inline uintptr_t newHandle() {
  static uintptr_t last = 0x1000;
  return ++last;
}

template <typename T>
class Handles {
public:
  explicit Handles(const char *kind) : kind(kind) {}

  template <typename... Args>
  uintptr_t add(Args &&...args) {
    return objects.try_emplace(newHandle(), std::forward<Args>(args)...)
        .first->first;
  }

  T &operator[](uintptr_t handle) { return find(handle)->second; }
  void erase(uintptr_t handle) { objects.erase(find(handle)); }

  size_t size() const { return objects.size(); }
  auto begin() { return objects.begin(); }
  auto end() { return objects.end(); }

private:
  auto find(uintptr_t handle) {
    auto found = objects.find(handle);
    if (found == objects.end())
      fail(CUDA_ERROR_INVALID_HANDLE, "{0:x} is not a live {1}", handle, kind);
    return found;
  }

  const char *kind;
  std::map<uintptr_t, T> objects;
};

} // namespace onnxc::standin
