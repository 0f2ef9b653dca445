#include <cmath>
#include <random>

#include <gtest/gtest.h>

#include "base/strings.h"
#include "support/errors.h"
#include "table/csv_splitter.h"
#include "table/encoding.h"
#include "table/encoding_guess.h"
#include "table/numbers.h"
#include "table/text_blocks.h"

namespace tael {
namespace {

constexpr std::nullopt_t kNone = std::nullopt;

TEST(Numbers, ReadUnderEachDecimalMark) {
  const struct {
    std::string_view text;
    std::optional<double> with_point, with_comma;
  } cases[] = {
      {"12", 12, 12},
      {" +12 ", 12, 12},
      {"1.5", 1.5, kNone},
      {"1,5", kNone, 1.5},
      {"1.234", 1.234, 1234},
      {"-1,234", -1234, -1.234},
      {"0,123", kNone, 0.123},
      {"1234.567", 1234.567, kNone},
      {"1,234,567.5", 1234567.5, kNone},
      {"1.234.567,5", kNone, 1234567.5},
      {"12,34,567", 1234567, kNone},
      {"1\u00A0234,5", kNone, 1234.5},
      {"1'234.5", 1234.5, kNone},
      {"1.234e3", 1234, kNone},
      {"1,5E-3", kNone, 0.0015},
      {"(1,200.50)", -1200.5, kNone},
      {"15-", -15, -15},
      {"\u22127", -7, -7},
      {"\uFF11\uFF12", 12, 12},
      {"TRUE", 1, 1},
      {"-inf", -INFINITY, -INFINITY},
  };
  for (const auto& [text, with_point, with_comma] : cases) {
    EXPECT_EQ(parse_number(text, DecimalMark::Point), with_point) << text;
    EXPECT_EQ(parse_number(text, DecimalMark::Comma), with_comma) << text;
  }
  EXPECT_EQ(parse_number("1,234", DecimalMark::PointOnly), kNone);
}

TEST(Numbers, NothingElseIsOne) {
  for (const std::string_view text :
       {"",      "-",          "--1",     "(-1)",     "-1-",
        "+-1",   "1 2",        "1,23,4",  "1,234,56", "1,234 567,891.5",
        "1.2.3", "31.12.2024", "2024-01", "%12",      "$5%",
        "0x10",  "1e",         "1_000",   "#DIV/0!",  "2\u00B2",
        "()"}) {
    EXPECT_FALSE(is_number(text)) << text;
  }
}

TEST(Numbers, LargeIntegersAreExactOrRefused) {
  const auto exact = [](std::string_view text) {
    return parse_exact_number(text, DecimalMark::Point);
  };
  EXPECT_EQ(exact("9007199254740993"), 9007199254740993.0L);
  EXPECT_EQ(exact("-9,007,199,254,740,993.0"), -9007199254740993.0L);
  EXPECT_EQ(exact("18446744073709551615"), 18446744073709551615.0L);
  EXPECT_EQ(exact("18446744073709551616"), kNone);
  EXPECT_EQ(exact("4.12346E+17"), kNone);
}

TEST(Names, KeysIgnoreSpellingButNotMeaning) {
  EXPECT_EQ(name_key(" Loan Amount "), name_key("loan_amount"));
  EXPECT_EQ(name_key("GRÖSSE"), name_key("Gro\u0308ße"));
  EXPECT_NE(name_key("x_1_2"), name_key("x_12"));
  EXPECT_NE(name_key("a+b"), name_key("a-b"));
}

TEST(Encoding, IsGuessedOnlyOnEvidence) {
  const struct {
    std::string_view bytes;
    std::vector<std::string> names;
    std::string_view encoding;
  } cases[] = {
      {"M\xC3\xBCller,1\n", {}, kUtf8},
      {"M\xFCller,1\n", {}, kWindows1252},
      {"educa\xE7\xE3o,1\n", {}, kWindows1252},
      {"1\xA0"
       "234,5;\x80\n",
       {},
       kWindows1252},
      {"EDUCA\xC7\xC3O,1\n", {}, kWindows1252},
      {"Gr\xF6\xDF"
       "e,1\n",
       {},
       kWindows1252},
      {"\xE4\xF6\xFC,1\n", {}, kWindows1252},
      {"\xDE\xF3r,1\n", {}, kWindows1252},  // Þór is valid GB18030 too.
      {"\xE9\xE8\xE0\xE7,1\n", {}, ""},
      {"\xA3\xF3"
       "d\x9F,1\n",
       {},
       ""},  // Łódź in Windows-1250.
      {"\xA3\xF3"
       "d\x9F,1\n",
       {"Łódź"},
       "Windows-1250"},
      {"Plze\xF2,1\n", {"Plzeň"}, "Windows-1250"},
      {"per\xF2,1\n", {"però", "Plzeň"}, kWindows1252},
      {"\xE4\xE0,1\n", {"да"}, "Windows-1251"},
      {"\xB1\xB1\xBE\xA9,1\n", {}, kGb18030},
      {"\xC5\xAE,1\n", {"女"}, kGb18030},            // Also valid UTF-8.
      {"T\xD0\xF4,1\n", {}, ""},                     // A T-shirt, or "TÐô".
      {"\x93\x8C\x8B\x9E,1\n", {}, ""},              // 東京 in Shift JIS.
      {"\xCF\xF0\xE8\xE2\xE5\xF2\xE8,1\n", {}, ""},  // Cyrillic.
  };
  for (const auto& [bytes, names, encoding] : cases) {
    const EncodingGuess guess = guess_encoding(bytes, true, names);
    EXPECT_EQ(guess.doubt.empty() ? guess.encoding : "", encoding) << in_quotes(bytes);
  }
}

TEST(Encoding, OneWordIsReadRightlyOrRefusedWithItsReadings) {
  EXPECT_EQ(decode_text("\xDE\xF3r"), "Þór");
  EXPECT_EQ(decode_text("\xE4\xF6\xFC"), "äöü");
  EXPECT_TRUE(test::fails_with("'éèàç' in Windows-1252", [] { decode_text("\xE9\xE8\xE0\xE7"); }));
  EXPECT_TRUE(test::fails_with("'Łódź' in WINDOWS-1250", [] { decode_text("\xA3\xF3\x64\x9F"); }));
}

using Records = std::vector<std::pair<int64_t, std::vector<std::string>>>;

void split_into(Records& records, std::string_view text, int64_t first_line) {
  CsvSplitter splitter(',');
  splitter.start(text, first_line);
  while (splitter.next())
    records.push_back({splitter.line(), {splitter.cells().begin(), splitter.cells().end()}});
}

TEST(CsvSplitter, ReadsQuotesAndEveryLineEnd) {
  Records records;
  split_into(records, "a,\"b,\"\"c\"\"\"\r\n\"two\nlines\", \"x\" \r5\" disk,\n\n\"\"", 1);
  const Records expected = {
      {1, {"a", "b,\"c\""}}, {2, {"two\nlines", "x"}}, {4, {"5\" disk", ""}}, {5, {""}}, {6, {""}}};
  EXPECT_EQ(records, expected);
}

// Blocks are cut by other code than splits them, and the two must agree on any text.
TEST(CsvSplitter, GivesTheSameRecordsWhereverABlockEnds) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    const std::string_view alphabet =
        trial % 2 == 0 ? "a ,\"\"\r\n" : "aaaaaaaaaaaaaaaaaa,,,,,,\"\n";
    std::string text(random() % 200, ' ');
    for (char& c : text) c = alphabet[random() % alphabet.size()];
    const std::string_view all = text;
    const size_t cut = whole_csv_length(all.substr(0, random() % (all.size() + 1)), ',');

    Records whole;
    Records in_blocks;
    split_into(whole, all, 1);
    split_into(in_blocks, all.substr(0, cut), 1);
    split_into(in_blocks, all.substr(cut), 1 + count_line_ends(all.substr(0, cut)));
    ASSERT_EQ(in_blocks, whole) << testing::PrintToString(text) << " cut at " << cut;
  }
}

}  // namespace
}  // namespace tael
