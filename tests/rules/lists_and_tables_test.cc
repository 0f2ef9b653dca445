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
  EXPECT_TRUE(test::fails_with("line 2: this is not UTF-8",
                               [] { NamedList::from_lines("a\nM\xFCller\n"); }));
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
      {"x,1\ny,2", "expected a header"},
      {"a,b\nx,", "the value is empty"},
      {"a,b\nx,1\ny,\"2,000\"", "line 3: '2,000' is not a plain number"},
      {"a,b\nx,1\ny,#N/A", "line 3: '#N/A' is not a plain number"},
      {"a;b\nx;0.125\ny;12.000", "line 3: the point in '12.000' could part thousands"},
      {"a,b\n", "no rows"},
      {"a\nx", "expected 1 to 8 keys"},
  };
  for (const auto& refused : cases)
    EXPECT_TRUE(test::fails_with(refused.second, [&] { LookupTable::from_csv(refused.first); }));
}

}  // namespace
}  // namespace tael::decision
