#include <algorithm>
#include <array>

#include "base/status.h"
#include "decision/folder/reading.h"
#include "json/writer.h"

namespace tael::decision {
namespace {

constexpr int64_t kUsualCacheTime = 1'000'000;

// Whether the start of a statement ends within quotes or a comment.
bool ends_outside_code(std::string_view sql) {
  using Marks = std::pair<std::string_view, std::string_view>;
  constexpr std::array<Marks, 5> kMarks{
      {{"'", "'"}, {"\"", "\""}, {"$$", "$$"}, {"--", "\n"}, {"/*", "*/"}}};
  for (size_t at = 0; at < sql.size();) {
    const auto* const marks = std::ranges::find_if(
        kMarks, [&](const Marks& each) { return sql.substr(at).starts_with(each.first); });
    if (marks == kMarks.end()) {
      ++at;
      continue;
    }
    at = sql.find(marks->second, at + marks->first.size());
    if (at == sql.npos) return true;
    at += marks->second.size();
  }
  return false;
}

// Reads where one look-up's value comes from.
class LookupReader {
 public:
  LookupReader(const Setting& feature, Reading& reading, Lookup& lookup)
      : feature_(feature), reading_(reading), scope_(reading.decision.scope), lookup_(lookup) {}

  void read_redis() {
    feature_.expect_keys({"redis", "field", "updated", "type", "max_age", "cache", "otherwise"});
    lookup_.literals = read_pattern(feature_.require("redis"), Stage::Inputs);
    read_reply_settings();
  }

  void read_table() {
    feature_.expect_keys({"table", "by", "column", "updated", "type", "max_age", "otherwise"});
    const Setting* column = feature_.find("column");
    KeyedColumn::Names names{.value = column != nullptr ? column->text() : feature_.key()};
    for (const Setting& part : feature_.require("by").one_or_more()) {
      lookup_.key.push_back(reading_.up_to(Stage::Inputs, part.expression(scope_), part));
      names.keys.push_back(part.text());
    }
    if (const Setting* updated = feature_.find("updated")) names.time = updated->text();
    if (lookup_.max_age && names.time.empty())
      feature_.reject("'max_age' needs 'updated', the column that says when each row was true");

    const Setting& file = feature_.require("table");
    FolderFiles& files = reading_.decision.files;
    at_place(file.where(), [&] {
      const std::optional<std::string> path =
          files.note_personal(file.text(), reading_.options.is_copy, reading_.options.original);
      if (!path) return;
      lookup_.column = at_place(files.path(file.text()), [&] {
        return std::make_shared<KeyedColumn>(*path, names, lookup_.key, lookup_.type);
      });
    });
  }

  void read_call() {
    SourceCall& call = lookup_.call.emplace(SourceCall{find_source(feature_.require("from"))});
    std::vector<std::string_view> known{"from", "when",    "field", "updated",
                                        "type", "max_age", "cache", "otherwise"};
    const bool posts = !call.source->is_postgres && feature_.find("post") != nullptr;
    const std::string_view verb = call.source->is_postgres ? "query" : posts ? "post" : "get";
    known.push_back(verb);
    if (posts) known.emplace_back("body");
    feature_.expect_keys(known);

    const Setting& pattern = feature_.require(verb);
    call.text = read_pattern(pattern, Stage::Windows, call.source->is_postgres);
    if (!call.source->is_postgres) check_path(pattern, call.text);
    if (posts) read_body(feature_.require("body"), call.body = {""});
    if (const Setting* when = feature_.find("when"))
      call.when = when->expression(scope_, Type::Bool);
    lookup_.time_field.clear();
    read_reply_settings();
  }

 private:
  std::shared_ptr<const Source> find_source(const Setting& name) const {
    std::vector<std::string> names;
    for (const auto& source : reading_.decision.features.sources) {
      if (source->name == name.text()) return source;
      names.push_back(source->name);
    }
    name.reject("there is no {} under 'sources'{}", in_quotes(name.text()),
                suggest(name.text(), names));
  }

  bool reads_a_value(std::string_view source) const {
    bool reads = false;
    attempt([&] { reads = !Expression(source, scope_).slots().empty(); });
    return reads;
  }

  // Adds the expressions in braces to the key, and returns the texts around them. In SQL, braces
  // between quotes are the statement's own, as an array's are.
  std::vector<std::string> read_pattern(const Setting& pattern, Stage latest, bool is_sql = false) {
    std::vector<std::string> literals(1);
    for (std::string_view rest = pattern.text();;) {
      const size_t open = rest.find('{');
      literals.back() += rest.substr(0, open);
      if (open == rest.npos) return literals;
      const size_t close = rest.find('}', open);
      const std::string_view source = rest.substr(open + 1, close - open - 1);
      if (is_sql && ends_outside_code(literals.back())) {
        if (reads_a_value(source))
          pattern.reject("write {{{}}} outside quotes and comments, as it is sent as a value",
                         source);
        literals.back() += '{';
        rest.remove_prefix(open + 1);
        continue;
      }
      if (close == rest.npos) pattern.reject("a brace never closes");
      lookup_.key.push_back(
          reading_.up_to(latest, Expression(source, scope_, pattern.place_of(source)), pattern));
      if (is_nested(lookup_.key.back().type()))
        pattern.reject("{{{}}} must be a single value", source);
      literals.emplace_back();
      rest.remove_prefix(close + 1);
    }
  }

  // With its first letter fixed, nothing that follows can change the host.
  static void check_path(const Setting& pattern, const std::vector<std::string>& literals) {
    if (!literals[0].starts_with('/') && !literals[0].starts_with('?'))
      pattern.reject("'{}' follows the source's URL, so it begins with / or ?", pattern.key());
    const auto needs_encoding = [](uint8_t letter) {
      return letter <= ' ' || letter > '~' || letter == '#' || letter == '$';
    };
    if (std::ranges::any_of(join(literals, ""), needs_encoding)) {
      pattern.reject(
          "percent-encode the spaces, #, $ and letters beyond ASCII of '{}'; a secret "
          "goes in the source's headers",
          pattern.key());
    }
  }

  // Maps and lists are JSON's objects and arrays, and what they hold are expressions.
  void read_body(const Setting& part, std::vector<std::string>& literals) {
    if (!part.is_map() && !part.is_list()) {
      lookup_.key.push_back(part.any_expression(scope_));
      literals.emplace_back();
      return;
    }
    const std::span<const Setting> members = part.is_map() ? part.entries() : part.items();
    literals.back() += part.is_map() ? '{' : '[';
    for (const Setting& member : members) {
      if (&member != members.data()) literals.back() += ',';
      if (part.is_map()) {
        std::string key;
        JsonWriter(key).value(member.key());
        literals.back() += key + ':';
      }
      read_body(member, literals);
    }
    literals.back() += part.is_map() ? '}' : ']';
  }

  void read_reply_settings() {
    if (const Setting* field = feature_.find("field")) lookup_.field = field->text();
    if (const Setting* field = feature_.find("updated")) lookup_.time_field = field->text();
    const Setting* cache = feature_.find("cache");
    lookup_.cache_time = cache == nullptr         ? kUsualCacheTime
                         : cache->text() == "off" ? 0
                                                  : cache->duration();
  }

  const Setting& feature_;
  Reading& reading_;
  const Scope& scope_;
  Lookup& lookup_;
};

}  // namespace

Lookup read_lookup(const Setting& feature, Reading& reading) {
  Lookup lookup{.name = feature.key()};
  if (const Setting* type = feature.find("type")) lookup.type = read_type(*type);
  if (const Setting* age = feature.find("max_age")) lookup.max_age = age->duration();
  if (const Setting* otherwise = feature.find("otherwise")) {
    lookup.otherwise = {otherwise->text() == "missing" ? "" : otherwise->text()};
    if (!value_from_text(lookup.otherwise->text, lookup.type))
      otherwise->reject("'otherwise' is 'missing', or {}", describe_type(lookup.type));
  }
  LookupReader reader(feature, reading, lookup);
  if (feature.find("redis"))
    reader.read_redis();
  else if (feature.find("table"))
    reader.read_table();
  else
    reader.read_call();
  return lookup;
}

}  // namespace tael::decision
