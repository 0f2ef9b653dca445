#include "decision/check/candidates.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace tael::decision {
namespace {

// A whole number with no more values than this is tried at each.
constexpr double kMostWholeValues = 150;
constexpr size_t kMostObjects = 400;
// So many of the items that a list may have are also tried in pairs.
constexpr size_t kMostPairedItems = 16;
constexpr int64_t kLongestTriedList = 120;

bool has_few_numbers(const Domain& domain) {
  return domain.is_whole && domain.most - domain.least <= kMostWholeValues;
}

std::vector<Value> candidate_texts(Domain domain, ValueStore& store) {
  std::string other = "other";
  while (!domain.texts.insert(other).second) other += '_';
  if (!domain.choices.empty()) domain.texts = {domain.choices.begin(), domain.choices.end()};
  std::vector<Value> candidates;
  for (const std::string& text : domain.texts)
    candidates.push_back(store.keep(Value::of_string(text)));
  return candidates;
}

std::vector<Value> candidate_numbers(Domain domain) {
  const Type type = domain.type;
  // These give formulas, whose thresholds are not known, something small and something large.
  domain.numbers.insert({0, 1000, 1e9});
  if (type == Type::Timestamp) {
    domain.numbers.insert({-1.5e15, 1e15, 1.6e15});  // For ages: days in 1922, 2001 and 2020.
    for (int hours = 0; hours < 7 * 24; hours += 5) domain.numbers.insert(1.7e15 + hours * 3.6e9);
  }
  for (int i = 0; has_few_numbers(domain) && i <= domain.most - domain.least; ++i)
    domain.numbers.insert(std::ceil(domain.least) + i);
  for (const double end : {domain.least, domain.most}) {
    if (std::isfinite(end)) domain.numbers.insert(end);
  }
  std::vector<Value> candidates;
  for (const double number :
       on_and_between(domain.numbers, domain.is_whole || type != Type::Number)) {
    if (number < domain.least || number > domain.most) continue;
    if (type == Type::Number)
      candidates.push_back(Value::of_number(number));
    else if (std::abs(number) < 0x1p62)
      candidates.push_back((type == Type::Timestamp ? Value::of_timestamp : Value::of_duration)(
          static_cast<int64_t>(number)));
  }
  // An example reads better without a negative amount.
  std::ranges::stable_partition(
      candidates, [&](const Value& value) { return type != Type::Number || value.number() >= 0; });
  return candidates;
}

// A total of a member is compared with the constants of the list that holds it, so the member gets
// those too. One that no goal reads needs only one value.
std::vector<Value> candidates_of_part(const InputField& part, const Domain& whole,
                                      const MemberConstants& members, ValueStore& store) {
  Domain domain = Domain::of(part);
  const auto read = members.find(part.name);
  if (read != members.end()) {
    domain.numbers = read->second.numbers;
    domain.texts = read->second.texts;
  }
  domain.numbers.insert(whole.numbers.begin(), whole.numbers.end());
  // A total is largest where each item is just within its own limit.
  for (const double number : std::set(domain.numbers)) domain.numbers.insert(number - 1);
  domain.texts.insert(whole.texts.begin(), whole.texts.end());
  std::vector<Value> candidates = choose_candidates(std::move(domain), members, store);
  if (read == members.end() && !part.name.empty() && !candidates.empty())
    return {part.optional ? Value() : candidates[0]};
  return candidates;
}

// Every combination of its members' candidates or, of too many, a fixed sample.
std::vector<Value> candidate_objects(const Domain& domain, const MemberConstants& members,
                                     ValueStore& store) {
  const std::vector<InputField>& parts = domain.field->parts;
  std::vector<std::vector<Value>> choices;
  size_t count = 1;
  for (const InputField& part : parts) {
    choices.push_back(candidates_of_part(part, domain, members, store));
    count = std::min(count * choices.back().size(), kMostObjects + 1);
  }
  std::mt19937 random(1);  // NOLINT(cert-msc32-c, cert-msc51-cpp): a check must repeat.
  std::vector<Value> objects;
  for (size_t i = 0; i < count; ++i) {
    std::vector<Value>& object = store.add_parts();
    for (size_t part = 0, rest = i; part < parts.size(); rest /= choices[part++].size()) {
      const std::vector<Value>& values = choices[part];
      const bool is_left_out = count > kMostObjects && parts[part].optional && random() % 2 == 0;
      object.push_back(Value::of_string(parts[part].name));
      object.push_back(
          is_left_out ? Value() : values[(count > kMostObjects ? random() : rest) % values.size()]);
    }
    objects.push_back(Value::of_object(object));
  }
  return objects;
}

std::vector<Value> candidate_lists(const Domain& domain, const MemberConstants& members,
                                   ValueStore& store) {
  const std::vector<Value> items =
      candidates_of_part(domain.field->parts[0], domain, members, store);
  std::vector<Value> lists;
  const auto add = [&](std::vector<Value> list) {
    if (std::ssize(list) <= domain.field->most_items)
      lists.push_back(Value::of_list(store.add_parts() = std::move(list)));
  };
  add({});
  for (const Value& item : items) add({item});

  std::set<double> lengths = domain.numbers;
  lengths.insert(1);
  for (const double length : on_and_between(lengths, true)) {
    if (length < 2 || length > kLongestTriedList) continue;
    for (const Value& item : items) add(std::vector(static_cast<size_t>(length), item));
  }
  const size_t stride = items.size() / kMostPairedItems + 1;
  for (size_t first = 0; first < items.size(); first += stride) {
    for (size_t second = 0; second < items.size(); second += stride) {
      if (first != second) add({items[first], items[second]});
    }
  }
  return lists;
}

}  // namespace

std::set<double> on_and_between(const std::set<double>& numbers, bool is_whole) {
  std::set<double> points;
  for (auto number = numbers.begin(); number != numbers.end(); ++number) {
    const auto next = std::next(number);
    const double above = std::max(std::floor(*number) + 1, std::nextafter(*number, INFINITY));
    if (!is_whole || *number == std::trunc(*number)) points.insert(*number);
    points.insert(
        is_whole || next == numbers.end() || above < *next ? above : std::midpoint(*number, *next));
  }
  points.insert(
      std::min(std::ceil(*numbers.begin()) - 1, std::nextafter(*numbers.begin(), -INFINITY)));
  return points;
}

Domain Domain::of(const InputField& field) {
  return {field.type,
          field.optional,
          field.whole,
          field.least.value_or(-INFINITY),
          field.most.value_or(INFINITY),
          field.choices,
          &field};
}

bool Domain::is_small() const {
  return type == Type::Bool || has_few_numbers(*this) || !choices.empty();
}

std::vector<Value> choose_candidates(Domain domain, const MemberConstants& members,
                                     ValueStore& store) {
  const bool may_be_missing = domain.may_be_missing;
  std::vector<Value> candidates;
  if (domain.type == Type::Bool)
    candidates = {Value::of_bool(false), Value::of_bool(true)};
  else if (domain.type == Type::String)
    candidates = candidate_texts(std::move(domain), store);
  else if (!is_nested(domain.type))
    candidates = candidate_numbers(std::move(domain));
  else if (domain.field == nullptr)  // Of a feature that is taken as free, only has() is asked.
    candidates = {Value::of_list({})};
  else if (domain.type == Type::List)
    candidates = candidate_lists(domain, members, store);
  else
    candidates = candidate_objects(domain, members, store);
  if (may_be_missing) candidates.emplace_back();
  return candidates;
}

}  // namespace tael::decision
