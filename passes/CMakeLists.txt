onnxc_layer(onnxcPasses USES onnxcOnnx onnxcPlan SOURCES
  Convert/ConvertVersions.cpp
  Convert/Steps.cpp
  Lower/Constants.cpp
  Lower/Indexing.cpp
  Lower/LowerOnnx.cpp
  Lower/MatMul.cpp
  Lower/Node.cpp
  Lower/Normalization.cpp
  Lower/Pointwise.cpp
  Lower/Reductions.cpp
  Lower/Views.cpp
  Lower/Walk.cpp
  Lower/Windows.cpp
  Optimize/CleanUp.cpp
  Optimize/Fuse.cpp
  Optimize/HoistPointwise.cpp
  Plan/AssignLayouts.cpp
  Plan/Bufferize.cpp
  Plan/ChooseStrategies.cpp
  Plan/Decompose.cpp
  Plan/GroupKernels.cpp
  Plan/PlanMemory.cpp)
onnxc_tablegen(onnxcPasses Passes.td Passes.h.inc -gen-pass-decls)
