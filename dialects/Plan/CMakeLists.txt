onnxc_dialect(Plan USES onnxcGraph SOURCES
  Attributes.cpp
  Dialect.cpp
  KernelSizes.cpp
  Layout.cpp
  Lifetimes.cpp
  Signature.cpp
  State.cpp
  Variant.cpp
  VerifyOps.cpp
  VerifyPlan.cpp)
