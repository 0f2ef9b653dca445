// Reads Excel's workbooks, by ECMA-376.

#include <filesystem>
#include <map>

#include "base/error.h"
#include "base/module.h"
#include "modules/xlsx/cells.h"

namespace tael::xlsx {
namespace {

// Excel takes 1900 for a leap year, so from that March on its days count from 30 December 1899.
constexpr int64_t kUsualFirstDay = -25'569;
constexpr int64_t kFirstDayOf1904 = -24'107;

// The other parts that one part refers to. The package itself is the part with no name.
class Relationships : public XmlHandler {
 public:
  Relationships(Package& package, const std::filesystem::path& part) : folder_(part.parent_path()) {
    const std::string list = folder_ / "_rels" / (part.filename().string() + ".rels");
    if (package.has(list)) package.parse(list, *this);
  }

  // Each is empty if there is none. A type is the last word of its URL.
  std::string part_with_id(const std::string& id) { return by_id_[id]; }
  std::string part_of_type(const std::string& type) { return by_type_[type]; }

 private:
  void open(std::string_view element, const Attributes& attributes) override {
    if (element != "Relationship") return;
    const std::string part = (folder_ / attributes["Target"]).lexically_normal().relative_path();
    const std::string_view type = attributes["Type"];
    by_id_[std::string(attributes["Id"])] = part;
    by_type_[std::string(type.substr(type.rfind('/') + 1))] = part;
  }

  std::filesystem::path folder_;
  std::map<std::string, std::string> by_id_;
  std::map<std::string, std::string> by_type_;
};

// Reads the part that lists the sheets.
class Contents : public XmlHandler {
 public:
  Contents(Workbook& workbook, SheetContext& context) : workbook_(workbook), context_(context) {}

  std::vector<std::string> sheet_ids;

 private:
  void open(std::string_view element, const Attributes& attributes) override {
    const auto is_set = [&](std::string_view name) {
      return attributes[name] == "1" || attributes[name] == "true";
    };
    if (element == "workbookPr" && is_set("date1904")) {
      workbook_.first_day = kFirstDayOf1904;
      context_.counts_from_1904 = true;
    }
    if (element == "calcPr") context_.awaits_calculation = is_set("fullCalcOnLoad");
    if (element != "sheet") return;
    constexpr size_t kMostSheets = 10'000;
    if (sheet_ids.size() == kMostSheets) refuse_damaged("it lists more than 10,000 sheets");
    const std::string_view state = attributes["state"];
    workbook_.sheets.push_back(
        {std::string(attributes["name"]), !state.empty() && state != "visible"});
    sheet_ids.emplace_back(attributes["id"]);
  }

  Workbook& workbook_;
  SheetContext& context_;
};

class Xlsx : public XlsxModule {
  std::unique_ptr<Workbook> read(
      std::string_view bytes, const std::function<bool(const Sheet&)>& is_wanted) const override {
    Package package(bytes);
    const std::string main = Relationships(package, "").part_of_type("officeDocument");
    auto workbook = std::make_unique<Workbook>();
    workbook->first_day = kUsualFirstDay;
    SheetContext context{workbook->texts};
    Contents contents(*workbook, context);
    if (main.ends_with(".xml")) package.parse(main, contents);
    if (workbook->sheets.empty()) {
      fail(ErrorCode::Unsupported,
           "the file is a zip archive, but not an .xlsx workbook; unpack it, or save it as .xlsx "
           "or CSV");
    }

    Relationships parts(package, main);
    if (const std::string part = parts.part_of_type("sharedStrings"); !part.empty()) {
      SharedTexts texts(workbook->texts);
      package.parse(part, texts);
    }
    context.shared_count = workbook->texts.size();
    if (const std::string part = parts.part_of_type("styles"); !part.empty())
      package.parse(part, context.formats);
    for (size_t i = 0; i < workbook->sheets.size(); ++i) {
      Sheet& sheet = workbook->sheets[i];
      if (is_wanted(sheet))
        read_sheet(package, parts.part_with_id(contents.sheet_ids[i]), context, sheet);
    }
    return workbook;
  }
};

}  // namespace
}  // namespace tael::xlsx

TAEL_EXPORT_MODULE(tael::XlsxModule, tael::xlsx::Xlsx)
