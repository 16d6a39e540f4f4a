// CachedCompiler as C functions, for lib/Python/onnxc/_cache.py alone.

#include "lib/OnDemand/CachedCompiler.h"
#include "onnxc/error.h"

namespace onnxc::cache {

/// Python reads the first three members.
struct Answer {
  int status = 0;
  /// A description, the path of a library, or the message of an error.
  const char *text = "";
  const char *weights = "";

  std::string message;
  std::optional<CachedCompiler> compiler;
  std::optional<Compiled> compiled;
};

static Answer *answerWith(function_ref<void(Answer &)> work) {
  auto answer = std::make_unique<Answer>();
  try {
    work(*answer);
  } catch (const std::exception &error) {
    const auto *own = dynamic_cast<const Error *>(&error);
    answer->status = llvm::to_underlying(own ? own->status : Status::Invalid);
    answer->text = answer->message.assign(error.what()).c_str();
  }
  return answer.release();
}

/// `path` is absolute, or null for a model in `bytes`, which must stay alive.
extern "C" Answer *onnxc_cache_open(const char *path, const char *bytes,
                                    size_t size) {
  return answerWith([&](Answer &answer) {
    Source source =
        path ? Source{.name = path, .path = path}
             : Source{.name = "a model in memory", .bytes = {bytes, size}};
    answer.text =
        answer.compiler.emplace(std::move(source)).description().c_str();
  });
}

extern "C" Answer *onnxc_cache_compile(const Answer *opened,
                                       const char *const *flags, size_t count) {
  return answerWith([&](Answer &answer) {
    const Compiled &compiled = answer.compiled.emplace(
        opened->compiler.value().compile({flags, flags + count}));
    answer.text = compiled.library.c_str();
    answer.weights = compiled.weights.c_str();
  });
}

extern "C" void onnxc_cache_release(Answer *answer) { delete answer; }

} // namespace onnxc::cache
