#include "tael/decision.h"

#include <gtest/gtest.h>

#include "support/errors.h"
#include "support/scratch_folder.h"

namespace tael {
namespace {

using namespace std::chrono_literals;

constexpr const char* kLoanPolicy = R"(
name: loans
event: applications
inputs: {customer: string, amount: number, term: duration, secured: optional bool, time: timestamp,
         history: {type: number, shape: 2}}
events: {defaults: {customer: string, time: timestamp}}
features: {defaulted: {count: defaults, by: customer, window: 30d}}
rules: [{when: defaulted > 0, then: decline, reason: defaulted}]
otherwise: approve
outputs: {fee: amount * 0.35, due: time + term, secured: secured}
reasons: {defaulted: A recent default}
)";

TEST(DecisionApi, DecidesFromTypedInputsOnceForEachId) {
  const test::ScratchFolder scratch;
  scratch.write("decision.yaml", kLoanPolicy);
  const Decision loans = Decision::open(scratch.path(), {.state = scratch.path("state")});
  const std::chrono::system_clock::time_point time = std::chrono::sys_days(2026y / 3 / 1);
  DecisionInputs inputs = {{"customer", "ann"},
                           {"amount", 1300},
                           {"term", 48h},
                           {"time", time},
                           {"history", std::vector{1.0, 2.0}}};

  const Answer first = loans.decide(inputs, "a");
  EXPECT_EQ(first.outcome, "approve");
  EXPECT_EQ(first.outputs, (std::map<std::string, Answer::Value>{
                               {"fee", 455.0}, {"due", "2026-03-03T00:00:00Z"}, {"secured", {}}}));

  const DecisionInputs event = {{"customer", "ann"}, {"time", time - 1h}};
  EXPECT_TRUE(loans.add_event("defaults", event, "d"));
  EXPECT_FALSE(loans.add_event("defaults", event, "d"));
  EXPECT_EQ(loans.decide(inputs, "a").json, first.json);
  EXPECT_EQ(loans.decide(inputs).reasons.at(0).text, "A recent default");

  inputs[0].second = "M\xFCller";
  EXPECT_TRUE(test::fails_with("must be UTF-8", [&] { loans.decide(inputs); }));
  inputs[0].second = 7;
  EXPECT_TRUE(test::fails_with("'customer' must be a string", [&] { loans.decide(inputs); }));
}

TEST(DecisionApi, TakesObjectsAndListsAndGivesCounterOffers) {
  const test::ScratchFolder scratch;
  scratch.write("decision.yaml", R"yaml(
inputs:
  amount: number
  applicant: {type: object, of: {income: number}}
  tags: {type: list, of: string}
  accounts: {type: list, of: {balance: number, closed: optional bool}}
features: {debt: "accounts.filter(a, !a.closed.orValue(false)).map(a, a.balance).sum()"}
rules: [{when: "debt + amount > applicant.income && !('staff' in tags)", then: decline, reason: debt}]
otherwise: approve
counter_offers: {amount: {find: largest, min: 100, max: 1000, step: 100}}
)yaml");
  const Decision loans = Decision::open(scratch.path());
  const InputObject open{{{"balance", 250.0}}};
  const InputObject closed{{{"balance", 900.0}, {"closed", true}}};
  DecisionInputs inputs = {{"tags", std::vector<std::string>{"new"}},
                           {"amount", 800},
                           {"applicant.income", 1000},
                           {"accounts", std::vector{open, closed, open}}};

  const Answer declined = loans.decide(inputs);
  EXPECT_EQ(declined.outcome, "decline");
  EXPECT_EQ(declined.counter_offers, (std::map<std::string, double>{{"amount", 500}}));

  inputs[0].second = std::vector<std::string>{"new", "staff"};
  EXPECT_EQ(loans.decide(inputs).outcome, "approve");
}

}  // namespace
}  // namespace tael
