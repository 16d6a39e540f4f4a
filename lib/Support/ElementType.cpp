#include "lib/Support/ElementType.h"

#include "mlir/IR/BuiltinTypes.h"

namespace onnxc {

template <typename FloatT>
static Type floatType(MLIRContext *context) {
  return FloatT::get(context);
}

/// Signed integers are signless in the IR, which is how MLIR prints best.
template <unsigned bits>
static Type signedType(MLIRContext *context) {
  return IntegerType::get(context, bits);
}

template <unsigned bits>
static Type unsignedType(MLIRContext *context) {
  return IntegerType::get(context, bits, IntegerType::Unsigned);
}

template <typename FloatT>
static Type complexType(MLIRContext *context) {
  return ComplexType::get(FloatT::get(context));
}

ArrayRef<ElementType> ElementType::all() {
  static constexpr ElementType types[] = {
      {1, "float", "float", "f4", 32, floatType<Float32Type>},
      {2, "uint8", "uint8_t", "u1", 8, unsignedType<8>},
      {3, "int8", "int8_t", "i1", 8, signedType<8>},
      {4, "uint16", "uint16_t", "u2", 16, unsignedType<16>},
      {5, "int16", "int16_t", "i2", 16, signedType<16>},
      {6, "int32", "int32_t", "i4", 32, signedType<32>},
      {7, "int64", "int64_t", "i8", 64, signedType<64>},
      {8, "string", "onnxc_string", "", 64, stringType},
      {9, "bool", "bool", "b1", 8, signedType<1>},
      {10, "float16", "uint16_t", "f2", 16, floatType<Float16Type>},
      {11, "double", "double", "f8", 64, floatType<Float64Type>},
      {12, "uint32", "uint32_t", "u4", 32, unsignedType<32>},
      {13, "uint64", "uint64_t", "u8", 64, unsignedType<64>},
      {14, "complex64", "", "c8", 64, complexType<Float32Type>},
      {15, "complex128", "", "c16", 128, complexType<Float64Type>},
      {16, "bfloat16", "uint16_t", "", 16, floatType<BFloat16Type>},
      {17, "float8e4m3fn", "uint8_t", "", 8, floatType<Float8E4M3FNType>},
      {18, "float8e4m3fnuz", "uint8_t", "", 8, floatType<Float8E4M3FNUZType>},
      {19, "float8e5m2", "uint8_t", "", 8, floatType<Float8E5M2Type>},
      {20, "float8e5m2fnuz", "uint8_t", "", 8, floatType<Float8E5M2FNUZType>},
      {21, "uint4", "uint8_t", "", 4, unsignedType<4>},
      {22, "int4", "uint8_t", "", 4, signedType<4>},
      {23, "float4e2m1", "uint8_t", "", 4, floatType<Float4E2M1FNType>},
      {24, "float8e8m0", "uint8_t", "", 8, floatType<Float8E8M0FNUType>},
      {25, "uint2", "uint8_t", "", 2, unsignedType<2>},
      {26, "int2", "uint8_t", "", 2, signedType<2>},
  };
  return types;
}

const ElementType *ElementType::find(int64_t code) {
  for (const ElementType &entry : all())
    if (entry.code == code)
      return &entry;
  return nullptr;
}

const ElementType *ElementType::find(Type type) {
  for (const ElementType &entry : all())
    if (entry.get(type.getContext()) == type)
      return &entry;
  return nullptr;
}

Type stringType(MLIRContext *context) {
  return IntegerType::get(context, 64, IntegerType::Signed);
}

bool isString(Type type) { return type.isSignedInteger(64); }

uint64_t stringNumber(StringRef text) {
  constexpr uint64_t basis = 0xcbf29ce484222325, prime = 0x100000001b3;
  uint64_t hash = basis;
  for (unsigned char byte : text)
    hash = (hash ^ byte) * prime;
  return hash - basis;
}

bool isNarrowFloat(Type type) {
  return isa<FloatType>(type) && type.getIntOrFloatBitWidth() < 32;
}

unsigned byteWidth(Type type) { return (type.getIntOrFloatBitWidth() + 7) / 8; }

} // namespace onnxc
