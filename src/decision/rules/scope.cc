#include "decision/rules/scope.h"

#include <algorithm>

#include "base/error.h"
#include "base/spelling.h"
#include "base/strings.h"
#include "decision/rules/term.h"

namespace tael::decision {
namespace {

template <class Named, class Thing>
void add_named(Named& named, const std::string& name, Thing thing) {
  check_model(!name.empty() && !name.ends_with('.') && name.find('`') == std::string::npos,
              "{} cannot be a name", in_quotes(name));
  check_model(named.emplace(name, std::move(thing)).second, "the name {} is taken",
              in_quotes(name));
}

template <class Named>
typename Named::mapped_type find_named(const Named& named, std::string_view name) {
  const auto found = named.find(name);
  return found == named.end() ? nullptr : found->second;
}

}  // namespace

int32_t Scope::add_variable(std::string name, Type type, std::vector<std::string> choices) {
  check_model(name != "true" && name != "false" && name != "null" && name != "in" &&
                  !name.starts_with("lists.") && !name.starts_with("tables."),
              "the name {} has a meaning of its own in rules; choose another", in_quotes(name));
  const auto slot = static_cast<int32_t>(variables_.size());
  add_named(slots_, name, slot);
  variables_.push_back({std::move(name), type, std::move(choices)});
  return slot;
}

void Scope::define(int32_t slot, std::shared_ptr<const Term> term) {
  if (is_nested(term->type)) variables_[slot].structure = term->structure;
  variables_[slot].definition = std::move(term);
}

void Scope::add_list(std::string_view name, NamedList list) {
  list.set_name(name);
  add_named(lists_, fmt::format("lists.{}", name),
            std::make_shared<const NamedList>(std::move(list)));
}

void Scope::add_table(std::string_view name, LookupTable table) {
  add_named(tables_, fmt::format("tables.{}", name),
            std::make_shared<const LookupTable>(std::move(table)));
}

std::optional<int32_t> Scope::find_variable(std::string_view name) const {
  const auto found = slots_.find(name);
  return found == slots_.end() ? std::nullopt : std::optional(found->second);
}

std::shared_ptr<const NamedList> Scope::find_list(std::string_view name) const {
  return find_named(lists_, name);
}

std::shared_ptr<const LookupTable> Scope::find_table(std::string_view name) const {
  return find_named(tables_, name);
}

std::string Scope::name_of(const LookupTable& table) const {
  return std::ranges::find(tables_, &table, [](const auto& named) { return named.second.get(); })
      ->first;
}

std::optional<std::string> Scope::similar_name(std::string_view name) const {
  std::vector<std::string> names;
  for (const Variable& variable : variables_) names.push_back(variable.name);
  for (const auto& [known, list] : lists_) names.push_back(known);
  for (const auto& [known, table] : tables_) names.push_back(known);
  if (std::optional<std::string> nearest = nearest_name(name, names)) return nearest;
  // "risk" for "risk.score", or "blocked" for "lists.blocked".
  for (const std::string& known : names) {
    if (known.starts_with(fmt::format("{}.", name)) || known.ends_with(fmt::format(".{}", name)))
      return known;
  }
  return {};
}

}  // namespace tael::decision
