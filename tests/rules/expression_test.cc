#include "decision/rules/expression.h"

#include <cmath>
#include <functional>
#include <random>

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "base/status.h"
#include "decision/rules/exact.h"
#include "decision/rules/rule_set.h"
#include "support/errors.h"
#include "tael/error.h"

namespace tael::decision {
namespace {

using test::fails_with;

class Expressions : public testing::Test {
 protected:
  Expressions() {
    add("amount", Type::Number, Value::of_number(250));
    add("risk.points", Type::Number, Value::of_number(561.5));
    add("duration.in.month", Type::Number, Value::of_number(12));
    add("Loan Amount", Type::Number, Value::of_number(7));
    add("country", Type::String, Value::of_string("SG"));
    add("time", Type::Timestamp, Value::of_timestamp(*parse_timestamp("2024-02-29T23:30:05Z")));
    add("months", Type::Number, Value::of_number(18));
    add("word", Type::String, Value::of_string("true"));
    add("absent", Type::Number, Value());
    add("bureau", Type::Number, Value::unavailable());
    scope_.add_list("blocked", NamedList({"KP", "IR"}));
    scope_.add_list("sizes", NamedList({"250", "1e3"}));
    scope_.add_table("limit", LookupTable({{{"[540, 580)", "SG", "5000"}, 2},
                                           {{"[540, 580)", "MY", "3000"}, 3},
                                           {{"[580, inf)", "*", "9000"}, 4}}));
  }

  void add(std::string name, Type type, Value value) {
    scope_.add_variable(std::move(name), type);
    slots_.push_back(value);
  }
  Value value_of(std::string_view source) { return Expression(source, scope_).evaluate(slots_); }

  Scope scope_;
  std::vector<Value> slots_;
};

TEST_F(Expressions, MeanWhatCelSays) {
  for (const char* source : {
           "1 + 2 * 3 == 7 && (1 + 2) * 3 == 9 && 10 - 3 - 2 == 5 && -2 * -2 == 4",
           "amount / 100 == 2.5 && 7.0 / 2 == 3.5 && -7 % 3 == -1 && 0x1F == 31 && .5e1 == 5",
           "true || false && false",
           "!(amount < 250) && amount <= 250 && amount != 1 && !!true",
           "(false ? 1 : false ? 2 : 3) == 3",
           "risk.points >= 540 // The cut-off.\n && duration.in.month == 12 && `Loan Amount` == 7",
           "country in ['MY', \"SG\",] && !(country in []) && amount in [1, 125 * 2]",
           "!(country in lists.blocked) && 'KP' in lists.blocked && 1000 in lists.sizes",
           "country.startsWith('S') && country.endsWith('G') && !country.contains('x')",
           R"(size('新加坡') == 3 && '\u65b0' == '新' && r'\n'.size() == 2 && '\x41\'' == "A'")",
           "'Z' < 'a' && 'a' < 'ab' && 'z' < 'é' && false < true",
           "math.least(3, amount, 2) == 2 && math.greatest(3, amount) == 250",
           "math.round(2.5) == 3 && math.round(-2.5) == -3 && int(-2.7) == -2",
           "math.abs(math.log(math.exp(2)) - 2) < 1e-15 && math.sqrt(9) == 3",
           "math.abs(math.pow(2, 10) - 1024) < 1e-12 && double('1.5') == 1.5",
           "amount / 0 > 1e300",
           "time.getMonth() == 1 && time.getDate() == 29 && time.getDayOfMonth() == 28",
           "time.getDayOfWeek() == 4 && time.getDayOfYear() == 59 && time.getFullYear() == 2024",
           "time.getHours() == 23 && time.getMinutes() == 30 && time.getSeconds() == 5",
           "time.getHours('+08:00') == 7 && time.getMonth('+08:00') == 2",
           "time + duration('29m55s') == timestamp('2024-03-01T08:00:00+08:00')",
           "(time - timestamp('2024-02-27T00:00:00Z')).getHours() == 71",
           "duration('1.5h') == duration('90m') && duration('1d') > duration('23h')",
           "tables.limit[risk.points][country] == 5000 && tables.limit[580]['XX'] == 9000",
           "!has(tables.limit[539.99][country]) && tables.limit[0]['SG'].orValue(1) == 1",
           "has(amount) && !has(absent) && absent.orValue(3) == 3 && !has(amount * 0 / 0)",
           "(absent > 1 || true) && (true || bureau > 1) && !(bureau > 1 && false)",
           "(has(absent) ? absent : 4) == 4 && amount in [absent, 250]",
       }) {
    EXPECT_EQ(value_of(source), Value::of_bool(true)) << source;
  }
}

TEST_F(Expressions, GoThroughListsAndMakeStrings) {
  for (const char* source : {
           "[1, amount].exists(x, x > 100) && ![1, amount].all(x, x > 100)",
           "[1, 2, 3].exists_one(x, x > 2) && ![1, 2, 3].exists_one(x, x > 1)",
           "[1, 2, 3].map(x, x > 1, x * 10).sum() == 50 && size([1, 2].filter(x, x > 5)) == 0",
           "[1].filter(x, false).sum() == 0 && !has([1].filter(x, false).max())",
           "[3, amount, 1].min() == 1 && ([3] + [] + [amount]).max() == 250",
           "[time, time + duration('1h')].min() == time && [duration('1h')].sum().getHours() == 1",
           "[[1, 2], [3]].map(x, x.map(x, x * 2).sum())[1] == 6 && !has([1][1]) && !has([1][-0.5])",
           "[1, 2].all(amount, amount < 3) && [1, 2].all(a, [1, 2].exists(b, b != a))",
           "[1, 0].exists(x, x == 0 || absent > 1) && ![1, 0].all(x, x == 1 && bureau > 1)",
           "[0.1, 0.2].sum() == 0.3 && 0.3 in [1, 3].map(x, x * 0.1) && [0.1 * 3][0] == 0.3",
           "[1.0, 2].map(x, x / 3).map(x, x * 3).exists(x, x == 1) && [1.0 / 3].max() * 3 == 1",
           "country + '-' + string(0.1 + 0.2) == 'SG-0.3'",
           "[country, word].join(', ') == 'SG, true'",
           R"(' \u00a0é \n'.trim() == 'é' && ' '.trim() == '' && (country + ' ').trim() == 'SG')",
           "'Émile'.upperAscii() == 'ÉMILE' && 'ÉMILE'.lowerAscii() == 'Émile'",
           R"('''it's''' == "it\047s" && r'''\''' == '\X5c' && int('-12') == -12)",
           "!has(int(country)) && int(time) == 1709249405",
           "(time - duration('1us')).getMilliseconds() == 999",
           "math.least([2, amount]) == 2 && math.greatest(amount) == 250",
           "'ÉMILE'.lower() == 'émile' && 'łódź'.upper() == 'ŁÓDŹ'",
           "country.matches('^[A-Z]{2}$') && matches('新加坡', '^...$') && !word.matches('^r')",
           "tables.limit[560][country.lower().upper()] == 5000",
           "time.date() == timestamp('2024-02-29T00:00:00Z')",
           "time.date('+01:00').getMonth() == 2",
           "yearsBetween(time, timestamp('2025-02-28T23:59:00Z')) == 0",
           "monthsBetween(time, timestamp('2025-03-01T00:00:00Z')) / 8 == 1.5",
       }) {
    EXPECT_EQ(value_of(source), Value::of_bool(true)) << source;
  }
  for (const char* source : {"[1].all(x, absent > x)", "[1].filter(x, absent > x).size()",
                             "[1].map(x, absent).size()", "absent in [1].map(x, x)"})
    EXPECT_TRUE(value_of(source).is_missing()) << source;
  for (const char* source :
       {"has([1, 2].map(x, x == 1 ? absent : bureau).sum())", "has([1].exists(x, bureau > x))"})
    EXPECT_TRUE(value_of(source).is_unavailable()) << source;
}

TEST_F(Expressions, MakeOnlySoMuchText) {
  const std::string megabyte(1 << 20, 'a');
  add("page", Type::String, Value::of_string(megabyte));
  const std::string many = "[1, 2, 3, 4, 5, 6, 7, 8, 9]";
  EXPECT_EQ(value_of(many + ".all(x, size(page + page) > x)"), Value::of_bool(true));
  EXPECT_TRUE(value_of(many + ".map(x, page + page).size()").is_unavailable());
}

// Most comparisons are settled by an estimate in float64, which must never contradict the
// fractions.
TEST_F(Expressions, CompareAsTheirFractionsDo) {
  const std::vector<std::string> leaves = {"0.1",   "0.2",    "0.3", "3.0",     "1e16", "1e-320",
                                           "1e308", "amount", "0.0", "1024.13", "0.7"};
  std::mt19937 random(2);
  const std::function<std::string(int)> formula = [&](int depth) {
    if (depth == 0) return leaves[random() % leaves.size()];
    const std::string left = formula(depth - 1);
    const std::string right = formula(static_cast<int>(random() % depth));
    const int form = static_cast<int>(random() % 6);
    if (form < 4) return "(" + left + " " + "+-*/"[form] + " " + right + ")";
    return "[" + left + ", " + right + (form == 4 ? "].sum()" : "].max()");
  };
  for (int trial = 0; trial < 3000; ++trial) {
    const std::string left = "amount * 0 + " + formula(3);
    if (!attempt([&] { value_of(left); }).ok()) continue;
    const Expression first(left, scope_);
    // Its own float64 is as near to it as another number can be.
    const Value near = first.evaluate(slots_);
    if (!near.is_present() || std::isinf(near.number())) continue;
    const std::string right = fmt::format("{:.17e}", near.number());
    const Value order = compare_exactly(*first.root(), *Expression(right, scope_).root(), slots_);
    if (!order.is_present()) continue;
    EXPECT_EQ(value_of(left + " > " + right), Value::of_bool(order.number() > 0)) << left;
    EXPECT_EQ(value_of(left + " == " + right), Value::of_bool(order.number() == 0)) << left;
  }
}

TEST_F(Expressions, CompareAsOnPaper) {
  add("share", Type::Number, Value::of_number(18 * 0.3));
  scope_.define(*scope_.find_variable("share"), Expression("months * 0.3", scope_).root());
  for (const char* source : {
           "!(0.1 + 0.2 > 0.3) && 0.1 + 0.2 in [0.3] && 1e16 + 1 > 1e16 && !(1e16 + 1 in [1e16])",
           "987654321.98 - 987654321.97 == 0.01 && amount / 3 * 3 == amount",
           "share == 5.4 && (false ? 0 : share) >= 5.4 && absent.orValue(share) >= 5.4",
           "math.floor(4.35 * 100) == 435 && math.round(1.005 * 100) == 101 && 0.9 % 0.3 == 0",
           "math.pow(1.1, 2) == 1.21 && math.pow(2.5, -2) == 0.16 && math.ceil(-share * 5) == -27",
           "tables.limit[1024.1 - 484.1]['SG'] == 5000 && share * 2500 / 54 in lists.sizes",
           "1 / (0.1 + 0.2 - 0.3) > 1e308 * 10 && 1e-300 * 1e-300 > 0",
           "months / 12 == 1.5 && !has(double(word))",
       }) {
    EXPECT_EQ(value_of(source), Value::of_bool(true)) << source;
  }
  const Expression product("months * 0.3", scope_);
  EXPECT_EQ(product.evaluate(slots_), Value::of_number(5.3999999999999995));
  EXPECT_EQ(product.evaluate_exactly(slots_), Value::of_number(5.4));
}

TEST_F(Expressions, NeverTakeWhatIsAbsentForFalse) {
  for (const char* source :
       {"absent > 1", "!(absent > 1)", "absent == absent", "absent > 1 && true",
        "false || absent > 1", "absent > 1 ? 1 : 1", "absent in [1]", "1 in [absent]",
        "absent in lists.sizes", "math.sqrt(-amount) > 0", "double(country)",
        "time + duration('3000000d')", "tables.limit[absent][country]"}) {
    EXPECT_TRUE(value_of(source).is_missing()) << source;
  }
  for (const char* source : {"has(bureau)", "bureau.orValue(0)", "has(absent + bureau)",
                             "has(bureau > 1 || absent > 1)", "has(tables.limit[bureau]['SG'])"}) {
    EXPECT_TRUE(value_of(source).is_unavailable()) << source;
  }
}

TEST_F(Expressions, AreRefusedWithThePlaceAndTheRemedy) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"amuont > 1", "d.yaml:7:10: nothing is named 'amuont'; did you mean 'amount'?"},
      {"true &&\n  risk < 1", "d.yaml:8:12: nothing is named 'risk'; did you mean 'risk.points'?"},
      {"'新' == 1", "7:14: '==' takes two values of one type, not (string, number)"},
      {"amount", "the result must be a bool, not a number"},
      {"amount = 1", "write '==', not '='"},
      {"amount > 1 and true", "write '&&' for and"},
      {"amount > ", "expected a value, not the end"},
      {"", "expected a value, not the end"},
      {"(true", "expected ')'"},
      {"country == 'SG", "not closed"},
      {"country == “SG”", "straight quotes"},
      {"1 < amount < 5", "not (bool, number)"},
      {"7 / 2 > 3", "drops the remainder"},
      {"4000000000 * 4000000000 > 0", "this has no value"},
      {"duration('3000000d') + duration('3000000d') > duration('1s')", "this has no value"},
      {"amount == 12345678901234567890", "compare it as a string"},
      {"time - time > 15d", "duration('15d')"},
      {"time > timestamp('2024-02-30T00:00:00Z')", "expected a time such as"},
      {"time.getHours('Asia/Singapore') > 1", "offset from UTC"},
      {"max(1, amount) > 1", "did you mean 'math.greatest'?"},
      {"country.matches('(S')", "7:26: this is no pattern of RE2: missing )"},
      {"country.matches(word)", "the pattern must be written out"},
      {"size() > 1", "'size' takes (string) or (list), not ()"},
      {"sum([1]) > 1", "write it after its value, as x.sum()"},
      {"['a'].sum() > 1", "takes a list of numbers or durations, not a list of string"},
      {"[1].exists(x > 1)", "name the item first"},
      {"[1].exists(x, x)", "the condition on each item must be a bool"},
      {"[1].exists(x, true) && x > 1", "nothing is named 'x'"},
      {"amount.all(x, true)", "what a loop goes through must be a list, not a number"},
      {"[[1], ['a']][0][0] > 1", "must be a list of number, not a list of string"},
      {"[1].join() == ''", "'join' takes a list of strings"},
      {"[1] == [1]", "takes two plain values"},
      {"country in word", "use contains()"},
      {"amount != null", "ask with has(value)"},
      {"amount in lists.blocked", "lists.blocked holds the text 'IR'"},
      {"country in blocked", "did you mean 'lists.blocked'?"},
      {"country in ['SG', 1]", "must be a string, not a number"},
      {"tables.limit[1] > 1", "takes 2 keys"},
      {"tables.limit[country][country] > 1", "cannot be a string: its row on line 2"},
      {"true ? true : 1", "must be a bool, not a number"},
      {std::string(100'000, '('), "nested too deeply"},
      {std::string(100'000, '!'), "nested too deeply"},
  };
  for (const auto& refused : cases) {
    EXPECT_TRUE(fails_with(
        refused.second, [&] { Expression(refused.first, scope_, {"d.yaml", 7, 10}, Type::Bool); }));
  }
}

TEST_F(Expressions, MayBeLongButNotDeep) {
  std::string alternatives = "false";
  std::string sum = "amount";
  for (int i = 0; i < 1000; ++i) {
    alternatives += " || amount == " + std::to_string(i);
    sum += " + amount";
  }
  EXPECT_EQ(value_of(alternatives), Value::of_bool(true));
  EXPECT_TRUE(fails_with("nested too deeply", [&] { value_of(sum); }));
}

TEST_F(Expressions, OutliveTheirScopeAndListTheirSlots) {
  const Expression expression("country in lists.blocked || amount > amount ? 'a' : 'b'", scope_);
  scope_ = {};
  EXPECT_EQ(expression.evaluate(slots_), Value::of_string("b"));
  EXPECT_EQ(std::vector(expression.slots().begin(), expression.slots().end()),
            (std::vector<int32_t>{0, 4}));
}

TEST_F(Expressions, OfRandomTokensAreRefusedOrHaveTheirType) {
  const std::vector<std::string> pieces = {
      "amount", "country", "time", "absent", "1",         "'a'",
      "true",   "(",       ")",    "[",      "]",         "+",
      "-",      "<",       "&&",   "!",      "?",         ":",
      ".",      "in",      ",",    "has(",   "'",         "\\",
      "0x",     "`",       "é",    "/",      ".orValue(", "tables.limit[",
      "[1]",    ".map(x,", "x",    ".sum()", ".exists(x,"};
  std::mt19937 random(1);
  int accepted = 0;
  for (int trial = 0; trial < 20'000; ++trial) {
    std::string source;
    for (int i = random() % 7; i >= 0; --i)
      source += pieces[random() % pieces.size()] + (random() % 2 ? " " : "");
    try {
      const Expression expression(source, scope_);
      const Value value = expression.evaluate(slots_);
      EXPECT_TRUE(!value.is_present() || value.type() == expression.type()) << source;
      ++accepted;
    } catch (const Error& error) {
      EXPECT_TRUE(std::string_view(error.what()).starts_with("1:")) << error.what();
    }
  }
  EXPECT_GT(accepted, 400);
}

TEST_F(Expressions, InARuleSetStopAtTheFirstMatchOrCollectAll) {
  std::vector<Expression> conditions;
  for (const char* source : {"amount < 0", "amount > 0", "country == 'SG'", "absent > 0"})
    conditions.emplace_back(source, scope_);
  std::vector<int32_t> fired = {9};
  EXPECT_FALSE(RuleSet(RuleSet::Mode::FirstMatch, conditions).evaluate(slots_, fired));
  EXPECT_EQ(fired, std::vector<int32_t>{1});
  EXPECT_EQ(RuleSet(RuleSet::Mode::CollectAll, conditions).evaluate(slots_, fired), 3);
  EXPECT_EQ(fired, (std::vector<int32_t>{1, 2}));
}

TEST_F(Expressions, HaveOneMeaningForEachName) {
  EXPECT_TRUE(fails_with("is taken", [&] { scope_.add_variable("amount", Type::Bool); }));
  EXPECT_TRUE(fails_with("of its own", [&] { scope_.add_variable("lists.x", Type::Bool); }));
}

TEST(Time, IsReadAndWrittenAsRfc3339) {
  EXPECT_EQ(parse_timestamp("1970-01-01T08:00:01.2500009+08:00"), 1'250'000);
  for (const char* text : {"0001-01-01T00:00:00Z", "1969-12-31T23:59:59.999999Z",
                           "2026-03-01T09:30:00.25Z", "9999-12-31T23:59:59Z"}) {
    EXPECT_EQ(format_timestamp(parse_timestamp(text).value()), text);
  }
  for (const char* text : {"", "2026-03-01", "2026-03-01T09:30:00", "2025-02-29T00:00:00Z",
                           "2026-03-01T24:00:00Z", "2026-03-01T09:30:00.Z", "0000-01-01T00:00:00Z"})
    EXPECT_FALSE(parse_timestamp(text)) << text;

  EXPECT_EQ(parse_duration("-1h0.5m20ms"), -3'630'020'000);
  for (const char* text : {"", "-", "5", "h", "1.2.3s", "1 h", "1y", "99999999999999999999d"})
    EXPECT_FALSE(parse_duration(text)) << text;
}

}  // namespace
}  // namespace tael::decision
