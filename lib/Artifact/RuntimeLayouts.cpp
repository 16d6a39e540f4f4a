#include "lib/Artifact/RuntimeLayouts.h"

#include "lib/Support/Error.h"
#include "llvm/BinaryFormat/Dwarf.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"

namespace onnxc {

const StructLayout::Field &StructLayout::field(StringRef wanted) const {
  for (const Field &field : fields)
    if (field.name == wanted)
      return field;
  invalid("internal error: the runtime's {0} has no field '{1}'", name, wanted);
}

static StructLayout layoutOf(const llvm::DICompositeType &type) {
  auto inBytes = [](uint64_t bits) { return static_cast<uint32_t>(bits / 8); };
  StructLayout layout{type.getName().str(), inBytes(type.getSizeInBits()), {}};
  for (const llvm::DINode *node : type.getElements())
    if (const auto *member = dyn_cast<llvm::DIDerivedType>(node))
      layout.fields.push_back({member->getName().str(),
                               inBytes(member->getOffsetInBits()),
                               inBytes(member->getSizeInBits())});
  return layout;
}

RuntimeLayouts::RuntimeLayouts(StringRef bitcode) {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module =
      llvm::cantFail(llvm::parseBitcodeFile({bitcode, "layouts"}, context));
  pointerBytes = module->getDataLayout().getPointerSize();
  llvm::DebugInfoFinder finder;
  finder.processModule(*module);
  for (const llvm::DIType *type : finder.types())
    if (const auto *composite = dyn_cast<llvm::DICompositeType>(type);
        composite && !composite->isForwardDecl() &&
        composite->getTag() == llvm::dwarf::DW_TAG_structure_type)
      structs[composite->getName()] = layoutOf(*composite);
}

const StructLayout &RuntimeLayouts::operator[](StringRef name) const {
  auto found = structs.find(name);
  if (found == structs.end())
    invalid("internal error: the runtime has no struct '{0}'", name);
  return found->second;
}

} // namespace onnxc
