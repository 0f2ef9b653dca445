#include <algorithm>
#include <array>
#include <random>

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "decision/rules/lookup_table.h"
#include "decision/rules/named_list.h"
#include "support/errors.h"

namespace tael::decision {
namespace {

using namespace std::string_view_literals;

TEST(NamedList, ReadsWhatEditorsSave) {
  for (const std::string_view file : {"# Blocked\n\n T1 \n007"sv, "\xEF\xBB\xBFT1\r\n007\r\n"sv,
                                      "T1\r007"sv, "\xFF\xFET\0001\0\n\0000\0000\0007\0"sv}) {
    const NamedList list = NamedList::from_lines(file);
    EXPECT_TRUE(list.contains("T1") && list.contains("007"));
    EXPECT_FALSE(list.contains("# Blocked") || list.contains("") || list.contains("7"));
  }
}

TEST(NamedList, HoldsWhomItNamesHoweverItWasSaved) {
  for (const char* line :
       {"T1", "\"T1\"", "'T1'", "T1,,", "\"T1\";", "T1 # Stolen, twice", "=\"T1\"",
        "T0\n\xEF\xBB\xBFT1", "\u201CT1\u201D", "T1\u200B", "\uFF341"}) {
    EXPECT_TRUE(NamedList::from_lines(line).contains(" T1 ")) << line;
  }
  const NamedList list =
      NamedList::from_lines("\"Lee, \"\"Al\"\" #2\"\n42.0\n43\nO'Neil\nMu\u0308ller");
  for (const char* entry : {"Lee, \"Al\" #2", "42", "43.0", "O'Neil", "M\u00FCller"})
    EXPECT_TRUE(list.contains(entry)) << entry;
  for (const char* line : {"T1,stolen", "T1\tstolen", "Flat #4", "\"T1", "\"T1\" x"})
    EXPECT_TRUE(test::fails_with("line 1: ", [&] { NamedList::from_lines(line); })) << line;
  EXPECT_TRUE(NamedList::from_column("Why;Card No\nlost;T1\n", "card_no").contains("T1"));
  EXPECT_TRUE(NamedList::from_lines("4.11111E+15").objection(Type::String));
}

TEST(LookupTable, ReadsNumbersAsTheFileWritesThem) {
  const LookupTable table =
      LookupTable::from_csv("income;rate\n[0, 50.000);0,149\n[50.000, inf);0,08");
  EXPECT_EQ(table.find({{Value::of_number(49'999)}}), Value::of_number(0.149));
  EXPECT_EQ(table.find({{Value::of_number(50'000)}}), Value::of_number(0.08));
}

// Random boxes of a small grid, against a search of every row.
TEST(LookupTable, FindsWhatASearchOfEveryRowFinds) {
  std::mt19937 random(5);
  for (int trial = 0; trial < 30; ++trial) {
    constexpr int kSide = 12;
    std::array<std::array<int, kSide>, kSide> owner{};
    std::vector<LookupTable::Row> rows;
    for (int attempt = 0; attempt < 60; ++attempt) {
      const bool is_any = random() % 8 == 0;
      const int code = random() % kSide;
      const int low = random() % kSide;
      const int high = std::min<int>(kSide, low + 1 + random() % 3);
      const auto lines = is_any ? std::span(owner).first(kSide) : std::span(owner).subspan(code, 1);
      const bool is_free = std::ranges::all_of(lines, [&](const auto& line) {
        return std::count(line.begin() + low, line.begin() + high, 0) == high - low;
      });
      rows.push_back({{is_any ? "*" : fmt::format("c{}", code), fmt::format("[{}, {})", low, high),
                       std::to_string(attempt + 1)}});
      if (is_free) {
        for (auto& line : lines) std::fill(line.begin() + low, line.begin() + high, attempt + 1);
        continue;
      }
      ASSERT_TRUE(test::fails_with("the same keys", [&] { LookupTable{rows}; }));
      rows.pop_back();
    }
    const LookupTable table(rows);
    for (int code = 0; code < kSide; ++code) {
      for (int x = 0; x < kSide; ++x) {
        ASSERT_EQ(table.find({{Value::of_string(fmt::format("c{}", code)), Value::of_number(x)}}),
                  owner[code][x] == 0 ? Value() : Value::of_number(owner[code][x]));
      }
    }
  }
}

TEST(LookupTable, KeepsEachEndOfARangeAsWritten) {
  const LookupTable table =
      LookupTable::from_csv("points;grade;\r\n(-inf, 540);D;\r\n540;C\r\n(540, 580];B\r\n");
  const auto grade = [&](double points) { return table.find({{Value::of_number(points)}}); };
  EXPECT_EQ(grade(-INFINITY), Value::of_string("D"));
  EXPECT_EQ(grade(std::nextafter(540, 0)), Value::of_string("D"));
  EXPECT_EQ(grade(540), Value::of_string("C"));
  EXPECT_EQ(grade(580), Value::of_string("B"));
  EXPECT_TRUE(grade(std::nextafter(580, 600)).is_missing());
}

TEST(LookupTable, KeepsCodesApartInALargeTable) {
  std::string csv = "postcode,new,price\n007,true,-1\n";
  for (int code = 0; code < 50'000; ++code)
    csv += std::to_string(code) + ",*," + std::to_string(code % 9) + "\n";
  const LookupTable table = LookupTable::from_csv(csv);
  EXPECT_EQ(table.find({{Value::of_string("007"), Value::of_bool(true)}}), Value::of_number(-1));
  EXPECT_EQ(table.find({{Value::of_string("7"), Value::of_bool(false)}}), Value::of_number(7));
  EXPECT_TRUE(table.objection(0, Type::Number));
  EXPECT_FALSE(table.objection(1, Type::Bool));
}

TEST(LookupTable, RefusesWhatIsAmbiguous) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"a,b\n\"[0, 5]\",1\n\"[5, 9)\",2", "line 3: this row and the one on line 2"},
      {"a,b\nx,1\n*,2", "can hold the same keys"},
      {"a,b\n7,1\n7.0,2", "can hold the same keys"},
      {"a,b\n[0, 5),1", "a range needs quotes"},
      {"a,b\n\"[5, 5)\",1", "holds no number"},
      {"a,b\n\"[0, x)\",1", "is not a range"},
      {"a,b\n\"[0,\",1", "is not a range"},
      {"a,b\nx,1\ny,7%", "line 3: '7%' is not a plain number"},
      {"a;b\n[0, 50.000);1", "'50.000' could be 50 or 50000"},
      {"a,b\nx,", "the value is empty"},
      {"a,b\nx,1\ny,\"2,000\"", "'2,000' could be 2000 or 2"},
      {"a,b\nx,1\ny,#N/A", "line 3: '#N/A' is not a plain number"},
      {"a;b\nx;1\ny;12.000", "'12.000' could be 12 or 12000"},
      {"a,b\n", "no rows"},
      {"a\nx", "expected 1 to 8 keys"},
  };
  for (const auto& refused : cases)
    EXPECT_TRUE(test::fails_with(refused.second, [&] { LookupTable::from_csv(refused.first); }));
}

}  // namespace
}  // namespace tael::decision
