// Prints a model's metadata as C and as C++ read it, each text before a '|'.

#include <m.h>
#include <onnxc/runtime.hpp>

#include <iostream>

int main() try {
  onnxc::ModelMetadata metadata = onnxc::Context(m_model()).metadata();
  for (std::string_view text :
       {metadata.producerName, metadata.producerVersion, metadata.domain,
        metadata.description, metadata.graphName, metadata.graphDescription})
    std::cout << text << '|';
  std::cout << metadata.version << '|';
  for (auto [key, value] : metadata.properties)
    std::cout << key << '|' << value << '|';

  const onnxc_string *stride = onnxc_find_property(m_model(), "stride");
  return !stride || std::string_view(stride->data) != "32" ||
         onnxc_find_property(m_model(), "strid") ||
         onnxc_find_property(m_model(), "strides") ||
         onnxc_find_property(m_model(), "zero");
} catch (...) {
  return 2;
}
