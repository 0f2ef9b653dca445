#include "decision/folder/setting.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/spelling.h"
#include "base/strings.h"
#include "decision/folder/yaml_document.h"
#include "table/numbers.h"

namespace tael::decision {

class SettingBuilder {
 public:
  static constexpr size_t kMostBytes = 8 << 20;

  SettingBuilder(std::string_view text, const std::string& file) : text_(text), file_(file) {}

  SourcePlace place_of(const YAML::Mark& mark) const {
    return {file_, std::max(mark.line, 0) + 1, std::max(mark.column, 0) + 1};
  }

  Setting build(const YAML::Node& node, const std::string& key, const YAML::Mark& mark, int depth) {
    Setting setting;
    setting.key_ = key;
    setting.place_ = place_of(mark);
    // An alias can hold itself, or multiply a short file beyond any memory.
    if (depth > kDeepest)
      setting.reject("the file nests too deeply: the limit is {} levels", kDeepest);
    bytes_ += key.size() + (node.IsScalar() ? node.Scalar().size() : 0);
    if (++count_ > kMostNodes || bytes_ > kMostBytes) {
      setting.reject(
          "the file is too large: with its aliases written out, the limit is {} values and {}",
          kMostNodes, format_bytes(kMostBytes));
    }
    if (node.IsScalar()) {
      setting.kind_ = Setting::Kind::Text;
      setting.text_ = node.Scalar();
      setting.is_quoted_ = node.Tag() == "!";
      setting.text_place_ = place_of(node.Mark());
      setting.text_place_.column += setting.is_quoted_ ? 1 : 0;
    } else if (node.IsSequence()) {
      setting.kind_ = Setting::Kind::List;
      for (const auto& item : node)
        setting.children_.push_back(build(item, key, item.Mark(), depth + 1));
    } else if (node.IsMap()) {
      setting.kind_ = Setting::Kind::Map;
      std::set<std::string> names;
      for (const auto& entry : node) {
        Setting child = build(entry.second, entry.first.Scalar(), entry.first.Mark(), depth + 1);
        if (child.key_.empty()) child.reject("expected a name before the colon");
        if (!names.insert(child.key_).second) child.reject("'{}' is given twice", child.key_);
        setting.children_.push_back(std::move(child));
      }
    }
    if (has_tag(node))
      setting.reject("YAML reads '{}' as a tag: put the expression in quotes", node.Tag());
    return setting;
  }

 private:
  static constexpr int kDeepest = 16;
  static constexpr int kMostNodes = 1'000'000;

  // The parser gives a quoted text the tag "!" too, so only the source tells that from `! x`.
  bool has_tag(const YAML::Node& node) const {
    if (node.Tag() != "!") return node.Tag().starts_with('!');
    return text_.substr(std::min<size_t>(node.Mark().pos, text_.size())).starts_with('!');
  }

  std::string_view text_;
  const std::string& file_;
  int count_ = 0;
  size_t bytes_ = 0;
};

Setting Setting::parse(std::string_view yaml, const std::string& file) {
  check_model(yaml.size() <= SettingBuilder::kMostBytes,
              "{}: the file is too large: the limit is {}", file,
              format_bytes(SettingBuilder::kMostBytes));
  SettingBuilder builder(yaml, file);
  std::string text(yaml);
  if (text.find('\n') == text.npos) std::ranges::replace(text, '\r', '\n');
  try {
    return builder.build(load_only_document(text), "", {}, 0);
  } catch (const YAML::Exception& error) {
    const SourcePlace place = builder.place_of(error.mark);
    fail(ErrorCode::InvalidModel,
         "{}:{}:{}: this is not YAML ({}); indent with spaces, and put expressions in quotes", file,
         place.line, place.column, error.msg);
  }
}

std::string Setting::where() const {
  return fmt::format("{}:{}:{}", place_.file, place_.line, place_.column);
}

SourcePlace Setting::place_of(std::string_view part) const {
  SourcePlace place = text_place_;
  place.column += static_cast<int32_t>(part.data() - text_.data());
  return place;
}

void Setting::reject_kind(std::string_view wanted) const {
  const std::string found = is_text()   ? in_quotes(text_)
                            : is_list() ? "a list"
                            : is_map()  ? "a map"
                                        : "nothing";
  reject("{} takes {}, not {}", key_.empty() ? "the file" : in_quotes(key_), wanted, found);
}

const std::string& Setting::text() const {
  if (!is_text() || text_.empty()) reject_kind("one value");
  return text_;
}

double Setting::number() const {
  const std::optional<double> number = parse_number(text_, DecimalMark::PointOnly);
  if (!number || !std::isfinite(*number)) reject_kind("a number");
  return *number;
}

bool Setting::boolean() const {
  if (!equal_ignoring_case(text_, "true") && !equal_ignoring_case(text_, "false"))
    reject_kind("true or false");
  return equal_ignoring_case(text_, "true");
}

int64_t Setting::duration() const {
  constexpr int64_t kCentury = int64_t{36525} * 86400 * 1'000'000;
  const std::optional<int64_t> micros = parse_duration(text_);
  if (!micros || *micros <= 0 || *micros > kCentury)
    reject_kind("a length of time such as 20ms, 15s, 10m, 1h or 30d");
  return *micros;
}

Expression Setting::expression(const Scope& scope, std::optional<Type> wanted) const {
  Expression expression = any_expression(scope, wanted);
  if (is_nested(expression.type())) {
    reject("'{}' takes one plain value, and this is {}", key_,
           expression.type() == Type::List ? "a list; its size(), sum() or join(', ') would be one"
                                           : "an object; name one of its members");
  }
  return expression;
}

Expression Setting::any_expression(const Scope& scope, std::optional<Type> wanted) const {
  const bool is_odd_name = scope.find_variable(text()) && text_.find_first_of(" -/(") != text_.npos;
  return {is_odd_name ? "`" + text_ + "`" : text_, scope, text_place_, wanted};
}

size_t Setting::one_of(std::initializer_list<std::string_view> words) const {
  const auto* found = std::ranges::find(words, text_);
  if (found == words.end())
    reject_kind("one of " + join(std::vector<std::string>(words.begin(), words.end())));
  return found - words.begin();
}

std::span<const Setting> Setting::items() const {
  if (!is_list() && !is_null()) reject_kind("a list");
  return children_;
}

std::span<const Setting> Setting::entries() const {
  if (!is_map() && !is_null()) reject_kind("a map of 'name: value'");
  return children_;
}

std::span<const Setting> Setting::one_or_more() const {
  if (is_null() || (is_list() && children_.empty())) reject("'{}' is empty", key_);
  return is_list() ? std::span(children_) : std::span(this, 1);
}

void Setting::expect_keys(std::span<const std::string_view> known) const {
  for (const Setting& entry : entries()) {
    if (std::ranges::count(known, entry.key_) > 0) continue;
    const std::vector<std::string> names(known.begin(), known.end());
    const std::string hint = suggest(entry.key_, names);
    entry.reject("there is no setting {} here{}", in_quotes(entry.key_),
                 hint.empty() ? "; there are " + join(names) : hint);
  }
}

const Setting* Setting::find(std::string_view key) const {
  if (!is_map()) return nullptr;
  const auto found = std::ranges::find(children_, key, &Setting::key);
  return found == children_.end() ? nullptr : &*found;
}

const Setting& Setting::require(std::string_view key) const {
  entries();
  const Setting* found = find(key);
  if (found == nullptr) reject("'{}' is missing", key);
  return *found;
}

std::span<const Setting> Setting::entries_of(std::string_view key) const {
  const Setting* found = find(key);
  return found != nullptr ? found->entries() : std::span<const Setting>();
}

std::string suggest(std::string_view word, std::span<const std::string> names) {
  const std::optional<std::string> nearest = nearest_name(word, names);
  return nearest ? fmt::format("; did you mean '{}'?", *nearest) : "";
}

}  // namespace tael::decision
