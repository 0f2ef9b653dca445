#include "decision/rules/value.h"

#include <algorithm>

namespace tael::decision {

std::string_view type_name(Type type) {
  switch (type) {
    case Type::Bool: return "bool";
    case Type::Number: return "number";
    case Type::String: return "string";
    case Type::Timestamp: return "timestamp";
    case Type::List: return "list";
    case Type::Object: return "object";
    case Type::Duration: break;
  }
  return "duration";
}

bool Value::operator==(const Value& other) const {
  if (!is_present() || !other.is_present()) return state_ == other.state_;
  if (type_ != other.type_) return false;
  if (type_ == Type::Number) return number_ == other.number_;
  if (is_nested(type_)) return std::ranges::equal(parts(), other.parts());
  return type_ == Type::String ? string() == other.string() : integer_ == other.integer_;
}

}  // namespace tael::decision
