onnxc_add_plugin(acme Acme.cpp)
