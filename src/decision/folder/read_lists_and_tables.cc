#include <algorithm>
#include <filesystem>

#include "decision/folder/reading.h"
#include "table/encoding_guess.h"
#include "table/table_settings.h"
#include "table/workbook.h"

// A state folder's copy of a version was accepted when it went into service, and its records must
// still replay. So the doubts that keep a folder from loading are not raised against a copy.

namespace tael::decision {
namespace {

// The file as UTF-8. Of a workbook, that is its sheet as CSV.
std::string text_of_file(std::string_view bytes, const Setting& settings, bool is_copy) {
  const Setting* sheet = settings.find("sheet");
  if (is_workbook(bytes)) {
    return sheet_as_csv(bytes, {.name = sheet != nullptr ? sheet->text() : "",
                                .setting = "'sheet'",
                                .drops_empty_columns = true});
  }
  if (sheet != nullptr) sheet->reject("'sheet' is for an Excel workbook");
  return decode_text(bytes, is_copy ? IfInDoubt::TakeLikeliest : IfInDoubt::Refuse);
}

bool mentions(const Setting& setting, std::string_view words) {
  if (setting.is_text()) return setting.text().find(words) != std::string::npos;
  return std::ranges::any_of(setting.is_list() ? setting.items() : setting.entries(),
                             [&](const Setting& part) { return mentions(part, words); });
}

// Calls add(name, text, settings) for each file of a section. One in the subfolder of that name
// needs no declaration, and its settings are then empty.
template <class Add>
void read_named_files(Reading& reading, const char* section, const char* extension,
                      std::initializer_list<std::string_view> keys, Add add) {
  FolderFiles& files = reading.decision.files;
  const auto add_file = [&](const std::string& name, const std::string& file,
                            const Setting& settings) {
    const Buffer& bytes = files.read(file);
    at_place(files.path(file), [&] {
      add(name, text_of_file(bytes.text(), settings, reading.options.is_copy), settings);
    });
  };
  const auto usual_file = [&](const std::string& name) {
    // A workbook beside the text of its name is what that text was saved from.
    const std::string text = fmt::format("{}/{}{}", section, name, extension);
    const std::string workbook = fmt::format("{}/{}.xlsx", section, name);
    const auto exists = [&](const std::string& file) {
      return std::filesystem::exists(files.path(file));
    };
    return exists(workbook) && !exists(text) ? workbook : text;
  };
  const Setting* declared = reading.root.find(section);
  // People keep other workbooks beside their tables, so one is read only if the decision names it.
  std::vector<std::string> stems = files.stems_in(section, extension);
  for (const std::string& stem : files.stems_in(section, ".xlsx")) {
    if (std::ranges::count(stems, stem) == 0 &&
        mentions(reading.root, fmt::format("{}.{}", section, stem)))
      stems.push_back(stem);
  }
  for (const std::string& stem : stems) {
    const std::string file = usual_file(stem);
    const auto looks_it_up = [&](const Setting& feature) {
      const Setting* table = feature.find("table");
      return table != nullptr && std::filesystem::path(table->text()).lexically_normal() == file;
    };
    const auto declares_it = [&](const Setting& entry) {
      const Setting* named = entry.find("file");
      return named != nullptr && std::filesystem::path(named->text()).lexically_normal() == file;
    };
    if ((declared == nullptr || declared->find(stem) == nullptr) &&
        std::ranges::none_of(reading.root.entries_of(section), declares_it) &&
        std::ranges::none_of(reading.root.entries_of("features"), looks_it_up))
      add_file(stem, file, Setting());
  }
  for (const Setting& entry : reading.root.entries_of(section)) {
    if (entry.is_list() || entry.find("rows") != nullptr) continue;
    if (entry.is_map()) entry.expect_keys(keys);
    const Setting* file = entry.is_map() ? entry.find("file") : &entry;
    const std::string name = file != nullptr ? file->text() : usual_file(entry.key());
    at_place(entry.where(), [&] { add_file(entry.key(), name, entry); });
  }
}

void read_lists(Reading& reading) {
  Scope& scope = reading.lists_and_tables;
  const bool is_copy = reading.options.is_copy;
  const auto add = [&](const std::string& name, std::string_view bytes, const Setting& settings) {
    const Setting* column = settings.find("column");
    NamedList list = column != nullptr
                         ? NamedList::from_column(bytes, column->text())
                         : NamedList::from_lines(bytes, is_copy ? NamedList::Doubt::TakeWholeLine
                                                                : NamedList::Doubt::Refuse);
    const Setting* allowed = settings.find("may_be_empty");
    check_model(!list.empty() || is_copy || (allowed != nullptr && allowed->boolean()),
                "the list is empty, as a file that was cut short would be. If that is meant, write "
                "'lists: {{{}: {{may_be_empty: true}}}}'",
                name);
    scope.add_list(name, std::move(list));
  };
  read_named_files(reading, "lists", ".txt", {"file", "column", "may_be_empty", "sheet"}, add);
  for (const Setting& list : reading.root.entries_of("lists")) {
    if (!list.is_list()) continue;
    std::vector<std::string> entries;
    for (const Setting& item : list.items()) entries.push_back(item.text());
    at_place(list.where(), [&] { scope.add_list(list.key(), NamedList(std::move(entries))); });
  }
}

// A table whose values are all like 5% is one of texts, unless it says how they are to be read.
NumberStyle style_of(const Setting& table) {
  NumberStyle style;
  if (const Setting* percent = table.find("percent"))
    style.percent = parse_percent(percent->text(), "'percent'");
  if (const Setting* currency = table.find("currency"))
    style.currencies = parse_currencies(currency->text(), "'currency'");
  return style;
}

void read_tables(Reading& reading) {
  Scope& scope = reading.lists_and_tables;
  const auto values_of = [&](const Setting& settings) {
    if (const Setting* type = settings.find("type")) {
      type->one_of({"string"});
      return LookupTable::Values::Strings;
    }
    return reading.options.is_copy ? LookupTable::Values::StringsIfAny : LookupTable::Values::Infer;
  };
  read_named_files(reading, "tables", ".csv", {"file", "type", "sheet", "percent", "currency"},
                   [&](const std::string& name, std::string_view bytes, const Setting& settings) {
                     scope.add_table(name, LookupTable::from_csv(bytes, values_of(settings),
                                                                 style_of(settings)));
                   });
  for (const Setting& table : reading.root.entries_of("tables")) {
    const Setting* listed = table.is_list() ? &table : table.find("rows");
    if (listed == nullptr) continue;
    if (table.is_map()) table.expect_keys({"rows", "type"});
    std::vector<LookupTable::Row> rows;
    for (const Setting& row : listed->items()) {
      rows.push_back({.line = row.line()});
      for (const Setting& cell : row.items()) rows.back().cells.push_back(cell.text());
    }
    const LookupTable::Values values = values_of(table);
    at_place(table.where(),
             [&] { scope.add_table(table.key(), LookupTable(std::move(rows), values)); });
  }
}

}  // namespace

void read_lists_and_tables(Reading& reading) {
  read_lists(reading);
  read_tables(reading);
  reading.decision.scope = reading.lists_and_tables;
}

}  // namespace tael::decision
