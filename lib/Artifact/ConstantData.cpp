#include "lib/Artifact/ConstantData.h"

#include "lib/Support/Error.h"
#include "llvm/ADT/SmallBitVector.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Endian.h"

namespace onnxc {

/// No struct of the runtime needs more.
constexpr uint64_t structAlignment = 8;

void Datum::write(uint64_t offset, const Datum &part) {
  bytes.resize(std::max(bytes.size(), offset + part.bytes.size()));
  llvm::copy(part.bytes, bytes.begin() + offset);
  for (const Pointer &pointer : part.pointers)
    pointers.push_back({offset + pointer.offset, pointer.target});
}

ConstantData::ConstantData(llvm::Module &module, const RuntimeLayouts &layouts)
    : module(module), layouts(layouts), globals(relocated.global + 1) {}

//===--- Values -----------------------------------------------------------===//

/// All targets are little-endian.
Datum ConstantData::int64(int64_t value) {
  Datum result;
  result.bytes.resize(sizeof value);
  llvm::support::endian::write64le(result.bytes.data(), value);
  return result;
}

Datum ConstantData::pointer(Address address) const {
  Datum result;
  result.bytes.resize(layouts.pointerBytes);
  if (address)
    result.pointers.push_back({0, address});
  return result;
}

Datum ConstantData::join(ArrayRef<Datum> elements) {
  Datum result;
  for (const Datum &element : elements)
    result.write(result.bytes.size(), element);
  return result;
}

Datum ConstantData::zeros(StringRef type) const {
  Datum result;
  result.bytes.resize(sizeOf(type));
  return result;
}

Datum ConstantData::record(StringRef type, ArrayRef<Field> fields) const {
  const StructLayout &layout = layouts[type];
  Datum result = zeros(type);
  llvm::SmallBitVector isSet(layout.fields.size());
  for (const Field &given : fields) {
    const StructLayout::Field &field = layout.field(given.name);
    isSet.set(&field - layout.fields.data());
    bool fits = false;
    if (const auto *integer = std::get_if<int64_t>(&given.value)) {
      unsigned bits = 8 * field.bytes;
      fits = bits <= 64 &&
             (llvm::isIntN(bits, *integer) || llvm::isUIntN(bits, *integer));
      Datum value = int64(*integer);
      value.bytes.resize(field.bytes);
      result.write(field.offset, value);
    } else if (const auto *address = std::get_if<Address>(&given.value)) {
      fits = field.bytes == layouts.pointerBytes;
      result.write(field.offset, pointer(*address));
    } else {
      const auto &part = std::get<Datum>(given.value);
      fits = part.bytes.size() <= field.bytes;
      result.write(field.offset, part);
    }
    if (!fits)
      invalid("internal error: a value does not fit {0}.{1}", type, field.name);
  }
  if (int missing = isSet.find_first_unset(); missing >= 0)
    invalid("internal error: {0}.{1} has no value", type,
            layout.fields[missing].name);
  std::ranges::sort(result.pointers, {}, &Datum::Pointer::offset);
  return result;
}

//===--- Addresses --------------------------------------------------------===//

Address ConstantData::append(Section &section, const Datum &value,
                             uint64_t alignment) {
  uint64_t offset = llvm::alignTo(section.content.bytes.size(), alignment);
  section.content.write(offset, value);
  return {section.global, offset};
}

Address ConstantData::add(const Datum &value) {
  return append(value.pointers.empty() ? plain : relocated, value,
                structAlignment);
}

Address ConstantData::array(ArrayRef<Datum> elements) {
  return elements.empty() ? Address() : add(join(elements));
}

Address ConstantData::string(StringRef text) {
  Address &address = strings[text];
  if (!address) {
    Datum characters{text, {}};
    characters.bytes.push_back(0);
    address = append(plain, characters, 1);
  }
  return address;
}

Address ConstantData::blob(StringRef bytes, uint64_t alignment) {
  llvm::Constant *content =
      llvm::ConstantDataArray::getString(module.getContext(), bytes);
  auto *global =
      new llvm::GlobalVariable(module, content->getType(), /*isConstant=*/true,
                               llvm::GlobalValue::PrivateLinkage, content);
  global->setAlignment(llvm::Align(alignment));
  return addressOf(global);
}

Address ConstantData::function(const Twine &name) {
  llvm::FunctionCallee callee = module.getOrInsertFunction(
      name.str(), llvm::Type::getVoidTy(module.getContext()));
  return addressOf(cast<llvm::Constant>(callee.getCallee()));
}

Address ConstantData::variable(StringRef name) {
  return addressOf(module.getOrInsertGlobal(
      name, llvm::Type::getInt8Ty(module.getContext())));
}

Address ConstantData::addressOf(llvm::Constant *global) {
  globals.push_back(global);
  return {static_cast<uint32_t>(globals.size() - 1)};
}

//===--- Globals ----------------------------------------------------------===//

/// To LLVM a value is a packed struct in which runs of bytes and pointers take
/// turns. This visits them in order.
static void forEachPiece(const Datum &value, uint64_t pointerBytes,
                         function_ref<void(StringRef)> onBytes,
                         function_ref<void(Address)> onPointer) {
  uint64_t done = 0;
  for (const auto &[offset, target] : value.pointers) {
    if (offset > done)
      onBytes(value.bytes.slice(done, offset));
    onPointer(target);
    done = offset + pointerBytes;
  }
  onBytes(value.bytes.substr(done));
}

llvm::GlobalVariable *ConstantData::declare(const Datum &value) {
  llvm::LLVMContext &context = module.getContext();
  std::vector<llvm::Type *> types;
  forEachPiece(
      value, layouts.pointerBytes,
      [&](StringRef bytes) {
        types.push_back(
            llvm::ArrayType::get(llvm::Type::getInt8Ty(context), bytes.size()));
      },
      [&](Address) { types.push_back(llvm::PointerType::get(context, 0)); });
  auto *global = new llvm::GlobalVariable(
      module, llvm::StructType::get(context, types, /*isPacked=*/true),
      /*isConstant=*/true, llvm::GlobalValue::PrivateLinkage, nullptr);
  global->setAlignment(llvm::Align(structAlignment));
  return global;
}

void ConstantData::define(llvm::GlobalVariable &global, const Datum &value) {
  llvm::LLVMContext &context = module.getContext();
  std::vector<llvm::Constant *> pieces;
  forEachPiece(
      value, layouts.pointerBytes,
      [&](StringRef bytes) {
        pieces.push_back(llvm::ConstantDataArray::getString(context, bytes,
                                                            /*AddNull=*/false));
      },
      [&](Address target) {
        pieces.push_back(llvm::ConstantExpr::getGetElementPtr(
            llvm::Type::getInt8Ty(context), globals[target.global],
            llvm::ConstantInt::get(llvm::Type::getInt64Ty(context),
                                   target.offset)));
      });
  global.setInitializer(llvm::ConstantStruct::get(
      cast<llvm::StructType>(global.getValueType()), pieces));
}

llvm::GlobalVariable *ConstantData::finish(StringRef name, const Datum &root) {
  for (const Section *section : {&plain, &relocated})
    globals[section->global] = declare(section->content);
  for (const Section *section : {&plain, &relocated})
    define(*cast<llvm::GlobalVariable>(globals[section->global]),
           section->content);
  llvm::GlobalVariable *global = declare(root);
  define(*global, root);
  global->setName(name);
  global->setLinkage(llvm::GlobalValue::ExternalLinkage);
  global->setVisibility(llvm::GlobalValue::HiddenVisibility);
  return global;
}

} // namespace onnxc
