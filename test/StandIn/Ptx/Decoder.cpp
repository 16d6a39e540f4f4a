#include "test/StandIn/Ptx/Decoder.h"

#include "llvm/ADT/StringExtras.h"

namespace onnxc::standin {

void Decoder::refuse(StringRef why) const {
  fail(CUDA_ERROR_NOT_SUPPORTED, "'{0}': {1}", statement->text, why);
}

void Decoder::needs(int architecture, bool isSpecific) const {
  if (isSpecific ? module.target != architecture || !module.isSpecific
                 : module.target < architecture)
    refuse("the module's target does not have it");
}

bool Decoder::take(StringRef modifier) {
  auto *found = llvm::find(modifiers, modifier);
  return found != modifiers.end() && (modifiers.erase(found), true);
}

StringRef Decoder::takeOneOf(std::initializer_list<StringRef> choices) {
  const StringRef *found =
      llvm::find_if(choices, [&](StringRef choice) { return take(choice); });
  return found == choices.end() ? "" : *found;
}

void Decoder::ignore(std::initializer_list<StringRef> ignored) {
  llvm::erase_if(modifiers, [&](StringRef modifier) {
    return llvm::is_contained(ignored, modifier.split("::").first);
  });
}

Type Decoder::takeType() {
  for (StringRef modifier : modifiers)
    if (std::optional<Type> type = Type::named(modifier);
        type && take(modifier))
      return *type;
  refuse();
}

Space Decoder::takeSpace() {
  for (StringRef modifier : modifiers)
    if (std::optional<Space> space = spaceNamed(modifier);
        space && take(modifier))
      return *space;
  return Space::Generic;
}

StringRef Decoder::takeAfter(StringRef prefix) {
  for (StringRef modifier : modifiers)
    if (modifier.starts_with(prefix) && take(modifier))
      return modifier.drop_front(prefix.size());
  return "";
}

Register Decoder::constant(uint64_t bits) {
  auto [found, isNew] = constants.try_emplace(bits, program.numRegisters);
  if (isNew)
    program.constants.emplace_back(program.numRegisters++, bits);
  return found->second;
}

std::optional<std::pair<Register, Type>>
Decoder::registerNamed(StringRef name) {
  for (unsigned scope = statement->scope;; scope = entry.scopes[scope].parent) {
    const llvm::StringMap<Type> &declared = entry.scopes[scope].registers;
    for (StringRef key : {name, name.rtrim("0123456789")})
      if (auto type = declared.find(key); type != declared.end()) {
        auto [found, isNew] =
            registers.try_emplace({scope, name}, program.numRegisters);
        program.numRegisters += isNew;
        instruction.registers.push_back(found->second);
        return std::pair(found->second, type->second);
      }
    if (scope == 0)
      return std::nullopt;
  }
}

Register Decoder::value(const Operand &operand) {
  static const llvm::StringMap<Register> special{
      {"%tid", Tid},       {"%ntid", NTid},     {"%ctaid", CtaId},
      {"%nctaid", NCtaId}, {"%laneid", LaneId}, {"%warpid", WarpId},
      {"_", Sink}};
  if (operand.items.size() == 1)
    return value(operand.items.front());
  if (operand.isNegated || !operand.items.empty())
    refuse();
  if (operand.name.empty())
    return constant(operand.number);
  if (auto found = registerNamed(operand.name))
    return found->first;
  if (auto found = addresses.find(operand.name); found != addresses.end())
    return constant(found->second + operand.number);
  auto [name, axis] = operand.name.split('.');
  if (!special.contains(name))
    refuse("it uses a name that is not declared");
  return special.at(name) + (axis.empty() ? 0 : axis.front() - 'x');
}

Register Decoder::value(size_t position) {
  return position < operands().size() ? value(operands()[position])
                                      : constant(0);
}

uint64_t Decoder::number(size_t position) const {
  if (position < operands().size() && !operands()[position].name.empty())
    refuse("an operand is not a number");
  return position < operands().size() ? operands()[position].number : 0;
}

SmallVector<Register> Decoder::values(size_t position) {
  if (position >= operands().size() || operands()[position].items.empty())
    return {value(position)};
  SmallVector<Register> all;
  for (const Operand &item : operands()[position].items)
    all.push_back(value(item));
  return all;
}

Address Decoder::address(size_t position) {
  if (position >= operands().size() || operands()[position].items.empty())
    refuse("an address is missing");
  const Operand &inside = operands()[position].items.front();
  if (auto found = registerNamed(inside.name))
    return {found->first, static_cast<uint64_t>(inside.number),
            ~0ULL >> (64 - found->second.bits)};
  return {value(inside), 0, ~0ULL};
}

uint32_t Decoder::labelNamed(StringRef name) const {
  for (unsigned scope = statement->scope;; scope = entry.scopes[scope].parent) {
    if (entry.scopes[scope].labels.contains(name))
      return entry.scopes[scope].labels.at(name);
    if (scope == 0)
      refuse("there is no such label");
  }
}

bool Decoder::decodeBranch() {
  if (opcode() == "bra") {
    instruction.targets = {labelNamed(operands().at(0).name)};
  } else if (opcode() == "brx" && take("idx")) {
    instruction.targetIndex = value(0);
    for (StringRef label : entry.scopes[statement->scope].jumpTables.lookup(
             operands().at(1).name))
      instruction.targets.push_back(labelNamed(label));
  } else if (opcode() != "ret" && opcode() != "exit") {
    return false;
  }
  take("uni");
  return true;
}

static Action decodeAction(Decoder &d) {
  if (d.opcode() == "trap")
    return [](Warp &, Mask) -> Flow {
      fail(CUDA_ERROR_LAUNCH_FAILED, "it traps");
    };
  for (auto family : {decodeMove, decodeConversion, decodeCollective,
                      decodeAsynchronous, decodeMatrix})
    if (Action action = family(d))
      return action;
  Type type = d.takeType();
  Action action =
      type.isFloat() ? decodeFloat(d, type) : decodeInteger(d, type);
  if (!action)
    d.refuse();
  return action;
}

Instruction Decoder::decode(const Statement &next) {
  statement = &next;
  modifiers = next.modifiers;
  instruction = {};
  instruction.text = next.text;
  if (next.guard) {
    instruction.guard = value(Operand{next.guard->name});
    instruction.isGuardNegated = next.guard->isNegated;
  }
  if (!decodeBranch())
    instruction.action = decodeAction(*this);
  if (!modifiers.empty())
    refuse(("it is not implemented with ." + modifiers.front()).str());
  return std::move(instruction);
}

/// Shared memory of no size is the dynamic part, which follows the rest.
/// The search takes later successors first, which puts them later in the order.
static void rankInstructions(std::vector<Instruction> &code) {
  std::vector<bool> isReached(code.size());
  auto rank = static_cast<uint32_t>(code.size());
  for (SmallVector<uint32_t> stack{0}; !stack.empty();) {
    uint32_t position = stack.back();
    isReached[position] = true;
    Instruction &instruction = code[position];
    auto successors = instruction.targets;
    if (instruction.action || instruction.guard)
      successors.push_back(position + 1);
    llvm::erase_if(successors, [&](uint32_t next) { return isReached[next]; });
    if (successors.empty())
      code[stack.pop_back_val()].rank = --rank;
    else
      stack.push_back(std::ranges::max(successors));
  }
}

Program::Program(const ParsedModule &module, const Entry &entry,
                 llvm::StringMap<uint64_t> addresses) {
  auto place = [&](const Variable &variable, uint64_t &end) {
    uint64_t offset = llvm::alignTo(end, variable.alignment);
    end = offset + variable.bytes;
    addresses[variable.name] = Memory::origin + offset;
    return offset;
  };
  for (const Variable &parameter : entry.parameters)
    parameterOffsets.push_back(place(parameter, parameterBytes));
  for (bool isDynamic : {false, true})
    for (const Variable &variable :
         llvm::concat<const Variable>(module.variables, entry.variables))
      if (variable.space != Space::Global && (variable.bytes == 0) == isDynamic)
        place(variable,
              variable.space == Space::Shared ? staticSharedBytes : localBytes);

  Decoder decoder(*this, module, entry, std::move(addresses));
  for (const Statement &statement : entry.statements)
    code.push_back(decoder.decode(statement));
  code.emplace_back(); // Running off the end is a return.
  rankInstructions(code);
}

} // namespace onnxc::standin
