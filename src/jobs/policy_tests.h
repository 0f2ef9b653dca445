#pragma once

#include <string>
#include <vector>

// The cases in a decision folder's tests/*.yaml. Each is decided alone, with empty windows but for
// its own earlier events, by the code that serves. Nothing is recorded, and Redis is not read.

namespace tael {

struct PolicyTestResults {
  struct Case {
    std::string name;
    std::string file;  // Within the folder.
    int32_t line = 0;
    std::vector<std::string> failures;  // Empty if it passed.
  };

  std::string decision;
  std::vector<Case> cases;
  std::vector<std::string> unfired_rules;  // Those that held in no case.

  int64_t failed() const;
  std::string junit_xml() const;
};

// Throws InvalidModel, with the file and the line, for a mistake in a case, and NotFound if there
// are no cases.
PolicyTestResults run_policy_tests(const std::string& folder);

}  // namespace tael
