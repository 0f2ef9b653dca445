#pragma once

#include <deque>
#include <string>

#include "modules/xlsx/number_formats.h"

namespace tael::xlsx {

// Collects a text from its runs, which are the elements <t> that are not a guide to pronunciation.
class TextRuns {
 public:
  void open(std::string_view element);
  void close(std::string_view element);
  void add_text(std::string_view text);
  // The text so far, after which it starts again.
  std::string take();

 private:
  bool is_in_run_ = false;
  bool is_in_guide_ = false;
  std::string text_;
};

// Reads the part that has the texts which cells name by their index.
class SharedTexts : public XmlHandler {
 public:
  explicit SharedTexts(std::deque<std::string>& texts) : texts_(texts) {}

 private:
  void open(std::string_view element, const Attributes& /*attributes*/) override {
    runs_.open(element);
  }
  void close(std::string_view element) override;
  void add_text(std::string_view text) override { runs_.add_text(text); }

  std::deque<std::string>& texts_;
  TextRuns runs_;
};

// What the sheets of one workbook have in common.
struct SheetContext {
  std::deque<std::string>& texts;  // The shared ones first. Those of single cells are added.
  size_t shared_count = 0;
  NumberFormats formats;
  // The program that wrote it asks for every formula to be calculated when it is opened.
  bool awaits_calculation = false;
  bool counts_from_1904 = false;
};

void read_sheet(Package& package, const std::string& part, SheetContext& context, Sheet& sheet);

}  // namespace tael::xlsx
