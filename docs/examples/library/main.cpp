// Compiles a model through the compiler's library, for batches of up to eight.

#include <iostream>
#include <onnxc/compiler.h>

int main(int argc, char **argv) try {
  if (argc != 3)
    throw onnxc::Error(onnxc::Status::Usage, "usage: precompile MODEL OUTPUT");

  onnxc::CompileOptions options;
  options.model = argv[1];
  options.import.dims["batch"] = {1, 8};
  options.output.file = argv[2];

  onnxc::Listener listener;
  listener.onWarning = [](std::string_view message) {
    std::cerr << "warning: " << message << '\n';
  };

  if (auto result = onnxc::compile(options, listener))
    std::cout << result->launches << " launches for " << result->processor
              << '\n';
  return 0;
} catch (const onnxc::Error &error) {
  std::cerr << error.what() << '\n';
  return static_cast<int>(error.status);
}
