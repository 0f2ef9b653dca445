#pragma once

#include <map>
#include <string>
#include <vector>

#include "decision/folder/evaluator.h"
#include "decision/folder/setting.h"

namespace tael {

// One case of a decision's tests, as docs/guides/testing-decisions.md describes it.
class PolicyCase {
 public:
  // By name, the cases that a later one may be `like`.
  using Earlier = std::map<std::string, PolicyCase>;

  // The setting must outlive it. Throws InvalidModel for a mistake, here or in run().
  PolicyCase(const decision::Setting& setting, const Earlier& earlier);

  const std::string& name() const { return setting_->require("name").text(); }

  // Returns how the result differs from what is expected, and notes the rules that held.
  std::vector<std::string> run(const std::shared_ptr<const decision::Decision>& decision,
                               std::vector<bool>& has_fired) const;

 private:
  const decision::Setting* setting_;
  std::vector<const decision::Setting*> inputs_;  // A later one replaces an earlier.
};

}  // namespace tael
