#include "lib/Import/BinaryModel.h"

#include <catch2/catch_test_macros.hpp>

using namespace onnxc;
using onnx::ModelProto;
using onnx::TensorProto;

/// One large and one small initializer, and a large constant in a subgraph.
static ModelProto modelWithTensors() {
  ModelProto model;
  model.set_ir_version(10);
  onnx::GraphProto &graph = *model.mutable_graph();
  graph.add_initializer()->set_raw_data(std::string(5000, 'a'));
  graph.mutable_initializer(0)->set_name("large");
  graph.add_initializer()->set_raw_data("small");
  onnx::GraphProto &branch = *graph.add_node()->add_attribute()->mutable_g();
  branch.add_node()->add_attribute()->mutable_t()->set_raw_data(
      std::string(6000, 'b'));
  model.add_opset_import()->set_version(21);
  return model;
}

/// Copies the bytes that a tensor refers to back into it.
static void loadFrom(const std::string &file, TensorProto &tensor) {
  REQUIRE(tensor.data_location() == TensorProto::EXTERNAL);
  REQUIRE(tensor.raw_data().empty());
  REQUIRE(tensor.external_data(0).value() == "model.onnx");
  tensor.set_raw_data(file.substr(std::stoul(tensor.external_data(1).value()),
                                  std::stoul(tensor.external_data(2).value())));
  tensor.clear_external_data();
  tensor.clear_data_location();
}

TEST_CASE("large tensors stay in the file, and nothing else changes") {
  std::string file = modelWithTensors().SerializeAsString();
  ModelProto model;
  REQUIRE(parseBinaryModel(file, "model.onnx", model));
  onnx::GraphProto &graph = *model.mutable_graph();
  onnx::GraphProto &branch =
      *graph.mutable_node(0)->mutable_attribute(0)->mutable_g();
  loadFrom(file, *graph.mutable_initializer(0));
  loadFrom(file, *branch.mutable_node(0)->mutable_attribute(0)->mutable_t());
  CHECK(model.SerializeAsString() == file);
}

TEST_CASE("the tensors of a model that has no location are copied") {
  std::string file = modelWithTensors().SerializeAsString();
  ModelProto model;
  REQUIRE(parseBinaryModel(file, std::nullopt, model));
  CHECK(model.SerializeAsString() == file);
}

TEST_CASE("a file that is cut off is refused where protobuf refuses it") {
  std::string file = modelWithTensors().SerializeAsString();
  for (size_t length = 0; length < file.size(); ++length) {
    ModelProto ours, theirs;
    std::string start = file.substr(0, length);
    REQUIRE(parseBinaryModel(start, "model.onnx", ours) ==
            theirs.ParseFromString(start));
  }
}
