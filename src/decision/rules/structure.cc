#include "decision/rules/structure.h"

#include <algorithm>

#include "base/strings.h"

namespace tael::decision {

Structure Structure::list_of(Structure item, int64_t most_items) {
  return {.type = Type::List, .parts = {std::move(item)}, .most_items = most_items};
}

std::optional<Structure> either(const Structure& a, const Structure& b) {
  if (a.type != b.type) return std::nullopt;
  if (a.type == Type::List && (a.parts.empty() || b.parts.empty())) return a.parts.empty() ? b : a;
  if (a.type == Type::Object &&
      !std::ranges::equal(a.parts, b.parts, {}, &Structure::name, &Structure::name))
    return std::nullopt;
  Structure both{.name = a.name,
                 .type = a.type,
                 .whole = a.whole && b.whole,
                 .most_items = std::max(a.most_items, b.most_items)};
  if (a.choices == b.choices) both.choices = a.choices;
  for (size_t i = 0; i < a.parts.size(); ++i) {
    std::optional<Structure> part = either(a.parts[i], b.parts[i]);
    if (!part) return std::nullopt;
    both.parts.push_back(std::move(*part));
  }
  return both;
}

std::string describe(const Structure& structure) {
  if (structure.parts.empty()) return std::string(type_name(structure.type));
  if (structure.type == Type::List) return "list of " + describe(structure.parts[0]);
  std::vector<std::string> members;
  for (const Structure& part : structure.parts)
    members.push_back(part.name + ": " + describe(part));
  return "{" + join(members) + "}";
}

}  // namespace tael::decision
