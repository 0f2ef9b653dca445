#include "table/column_map.h"

#include <algorithm>
#include <charconv>

namespace tael {
namespace {

constexpr std::string_view kDefaultPrefixes[] = {"", "f", "Column_"};

class Mapper {
 public:
  Mapper(const Header& header, const RowSchema& schema, const TableOptions& options)
      : header_(header),
        fields_(schema.fields()),
        slots_(schema.slots()),
        options_(options),
        uses_(header.width) {
    for (int32_t column = 0; column < std::ssize(header.names); ++column)
      by_key_[name_key(header.names[column])].push_back(column);
    map_.sources.assign(fields_.size(), kNone);
  }

  ColumnMap map() && {
    for (const std::string& option : options_.ignore) ignore(option);
    map_.id = set_aside(
        options_.id, options_.id_and_label_optional ? setting_name("--id") : options_.flag("id"));
    if (options_.id_and_label_optional && !options_.id.empty() && header_.names.empty() &&
        header_.width > std::ssize(fields_)) {
      map_.id = set_aside("1", "--id");
    }
    map_.label = set_aside(options_.label, setting_name("--label"));
    if (!options_.by_position && options_.header_line != 0) match_names();
    match_positions();

    map_.has_other_columns = map_.id.has_value();
    for (int32_t column = 0; column < header_.width; ++column) {
      map_.has_other_columns |=
          uses_[column] != Use::Field && column != map_.label && !is_blank(column);
    }
    return std::move(map_);
  }

 private:
  enum class Use : uint8_t { Free, Field, SetAside, Ignored };
  static constexpr int32_t kNone = -1;

  // The ways in which two names are the same, the surest first.
  enum class Match : uint8_t { Exact, SpaceForUnderscore, Key };
  static constexpr Match kMatches[] = {Match::Exact, Match::SpaceForUnderscore, Match::Key};

  // A table in memory has no command line to advise on.
  bool has_flags() const { return !options_.flag_prefix.empty(); }

  bool is_blank(int32_t column) const { return std::ranges::binary_search(header_.blank, column); }

  // The columns with this name. Any but an exact match must not be a field's already.
  std::vector<int32_t> named(std::string_view name, Match match) const {
    std::vector<int32_t> found;
    const auto entry = by_key_.find(name_key(name));
    if (entry == by_key_.end() || (match == Match::Key && entry->first.empty())) return found;
    for (const int32_t column : entry->second) {
      const std::string& given = header_.names[column];
      const bool fits = match == Match::Exact ? given == name
                                              : uses_[column] != Use::Field &&
                                                    (match == Match::Key ||
                                                     underscored(trim(given)) == underscored(name));
      if (fits && uses_[column] != Use::Ignored) found.push_back(column);
    }
    return found;
  }

  // The columns that an option means: by name, or else by number.
  std::vector<int32_t> meant_by(std::string_view option) const {
    for (const Match match : kMatches) {
      if (std::vector<int32_t> found = named(option, match); !found.empty()) return found;
    }
    const std::optional<int32_t> number = column_number(option);
    return number && *number < header_.width ? std::vector{*number} : std::vector<int32_t>();
  }

  int32_t only(const std::vector<int32_t>& columns, std::string_view name) const {
    if (columns.size() <= 1) return columns.empty() ? kNone : columns[0];
    const std::string advice = fmt::format("; set one aside by its number, as in {} {}",
                                           options_.flag("ignore"), columns[1] + 1);
    fail(ErrorCode::InvalidArgument, "the columns {} and {} could both be {}{}",
         header_.describe(columns[0]), header_.describe(columns[1]), in_quotes(name),
         has_flags() ? advice : "");
  }

  [[noreturn]] void refuse_option(std::string_view flag, std::string_view option) const {
    if (header_.names.empty()) {
      fail(ErrorCode::InvalidArgument,
           "{} {}: the table has no header, so give the column's number, from 1 to {}", flag,
           in_quotes(option), header_.width);
    }
    fail(ErrorCode::InvalidArgument, "{} {}: there is no such column{}; the table has {}", flag,
         in_quotes(option), option == "0" ? ", as numbers start at 1" : "",
         list_in_quotes(header_.names));
  }

  void ignore(std::string_view option) {
    const std::vector<int32_t> columns = meant_by(option);
    if (columns.empty()) refuse_option(options_.flag("ignore"), option);
    for (const int32_t column : columns) uses_[column] = Use::Ignored;
  }

  std::optional<int32_t> set_aside(std::string_view option, std::string_view flag) {
    if (option.empty()) return std::nullopt;
    const int32_t column = only(meant_by(option), option);
    if (column == kNone && options_.id_and_label_optional) return std::nullopt;
    if (column == kNone) refuse_option(flag, option);
    uses_[column] = Use::SetAside;
    return column;
  }

  void take(size_t field, int32_t column) {
    if (column == kNone) return;
    map_.sources[field] = column;
    uses_[column] = Use::Field;
  }

  void match_names() {
    // An input whose names are made up goes by them only if the table has them all, and no more.
    std::vector<bool> by_name(slots_.size(), true);
    for (const Field& field : fields_) {
      if (field.needs_name) continue;
      const int64_t width = slots_[field.input].row_shape.elements();
      const std::string beyond =
          field.name.substr(0, field.name.rfind('_') + 1) + std::to_string(width);
      if (named(field.name, Match::Key).empty() ||
          (width > 1 && !named(beyond, Match::Key).empty()))
        by_name[field.input] = false;
    }
    for (const Match match : kMatches) {
      for (size_t i = 0; i < fields_.size(); ++i) {
        const Field& field = fields_[i];
        if (map_.sources[i] == kNone && (field.needs_name || by_name[field.input]))
          take(i, only(named(field.name, match), field.name));
      }
    }
    std::vector<std::string> absent;
    for (size_t i = 0; i < fields_.size(); ++i) {
      if (map_.sources[i] == kNone && fields_[i].needs_name) absent.push_back(fields_[i].name);
    }
    if (!absent.empty()) refuse_absent(absent);
  }

  [[noreturn]] void refuse_absent(const std::vector<std::string>& absent) const {
    if (header_.names.empty()) {
      fail(ErrorCode::InvalidArgument,
           "the table has no header, and the model takes its columns by name. If they are in the "
           "model's order ({}), say so with {}",
           list_in_quotes(absent), options_.flag("no-header"));
    }
    std::vector<std::string> unused;
    for (const int32_t column : free_columns()) unused.push_back(header_.names[column]);
    std::string advice;
    if (!unused.empty())
      advice = fmt::format("; the table's other columns are {}", list_in_quotes(unused));
    if (has_flags() && absent.size() == std::ranges::count(fields_, true, &Field::needs_name)) {
      advice += fmt::format(". {} takes the columns in the model's order, whatever their names",
                            options_.flag("by-position"));
    }
    fail(ErrorCode::InvalidArgument, "the table needs the column{} {}{}",
         absent.size() == 1 ? "" : "s", list_in_quotes(absent), advice);
  }

  std::vector<int32_t> free_columns() const {
    std::vector<int32_t> columns;
    for (int32_t column = 0; column < header_.width; ++column) {
      if (uses_[column] == Use::Free) columns.push_back(column);
    }
    return columns;
  }

  void match_positions() {
    const size_t needed = std::ranges::count(map_.sources, kNone);
    if (needed == 0) return;
    map_.uses_positions = true;
    std::vector<int32_t> columns = free_columns();
    for (size_t i = columns.size(); i-- > 0 && columns.size() > needed;) {
      if (!is_blank(columns[i])) continue;
      map_.passed_over.push_back(columns[i]);
      columns.erase(columns.begin() + i);
    }
    if (columns.size() != needed) refuse_count(columns, needed);
    if (!options_.by_position && !header_.names.empty()) refuse_shuffled(columns);
    std::vector<size_t> placed;
    for (size_t i = 0; i < fields_.size(); ++i) {
      if (map_.sources[i] != kNone) continue;
      take(i, columns[placed.size()]);
      placed.push_back(i);
    }
    if (!options_.by_position && !header_.names.empty()) note_positions(placed);
  }

  // Names that the model cannot check may be in the wrong order, and only the user can tell.
  void note_positions(std::span<const size_t> placed) {
    constexpr size_t kMostShown = 100;
    std::vector<std::string> pairs;
    bool are_defaults = true;
    for (size_t i = 0; i < placed.size(); ++i) {
      const std::string_view name = trim(header_.names[map_.sources[placed[i]]]);
      are_defaults &= std::ranges::any_of(kDefaultPrefixes, [&](std::string_view prefix) {
        return name == fmt::format("{}{}", prefix, i);
      });
      if (i < kMostShown)
        pairs.push_back(fmt::format("{} as {}", in_quotes(name), fields_[placed[i]].name));
    }
    if (are_defaults || placed.size() == 1) return;
    map_.note = fmt::format("the model has no names for its columns, so these go by position: {}{}",
                            join(pairs), placed.size() > kMostShown ? ", and so on" : "");
  }

  // A library's default names count as none, but in another order they contradict the positions.
  void refuse_shuffled(const std::vector<int32_t>& columns) const {
    std::vector<std::string> names;
    for (const int32_t column : columns) names.emplace_back(trim(header_.names[column]));
    for (const std::string_view prefix : kDefaultPrefixes) {
      std::vector<std::string> in_order;
      for (size_t i = 0; i < names.size(); ++i) in_order.push_back(fmt::format("{}{}", prefix, i));
      if (names == in_order || !std::ranges::is_permutation(names, in_order)) continue;
      fail(ErrorCode::InvalidArgument,
           "the model takes its columns by position, and the table's are numbered out of order "
           "({}). Sort them or, if that is the model's order, {}",
           list_in_quotes(names),
           has_flags() ? "say so with " + options_.flag("by-position") : "pass an array");
    }
  }

  [[noreturn]] void refuse_count(const std::vector<int32_t>& columns, size_t needed) const {
    std::string message = fmt::format("expected {}, to go by position, but the table has {}",
                                      counted(needed, "column"), columns.size());
    if (columns.size() < header_.width)
      message += fmt::format(" beside the {} set aside", header_.width - columns.size());
    if (columns.size() > 1) {
      message += fmt::format(", from column {} to column {}", header_.describe(columns.front()),
                             header_.describe(columns.back()));
    }
    if (has_flags() && columns.size() > needed) {
      message +=
          fmt::format(". Set the others aside, by name or number, with {}, {} or {}",
                      setting_name("--id"), setting_name("--label"), options_.flag("ignore"));
    }
    fail(ErrorCode::InvalidArgument, "{}", message);
  }

  const Header& header_;
  const std::vector<Field>& fields_;
  const std::vector<RowSchema::Slot>& slots_;
  const TableOptions& options_;
  TextMap<std::vector<int32_t>> by_key_;
  std::vector<Use> uses_;
  ColumnMap map_;
};

}  // namespace

std::string Header::describe(int32_t column) const {
  if (names.empty() || trim(names[column]).empty()) return std::to_string(column + 1);
  return fmt::format("{} ({})", column + 1, in_quotes(trim(names[column])));
}

std::optional<int32_t> column_number(std::string_view option) {
  int32_t number = 0;
  const auto [stop, error] = std::from_chars(option.data(), option.data() + option.size(), number);
  if (error != std::errc() || stop != option.data() + option.size() || number < 1)
    return std::nullopt;
  return number - 1;
}

ColumnMap map_columns(const Header& header, const RowSchema& schema, const TableOptions& options) {
  return Mapper(header, schema, options).map();
}

}  // namespace tael
