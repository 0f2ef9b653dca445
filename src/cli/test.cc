#include "cli/commands.h"
#include "cli/report_flags.h"
#include "cli/state_flags.h"
#include "jobs/overwrite.h"
#include "jobs/policy_tests.h"

namespace tael::cli {
namespace {

class TestCommand : public Command {
 public:
  Options options() override {
    return {{"FOLDER", &folder_, "", "A decision folder, with cases in tests/*.yaml", true},
            {"--junit", &junit_, "OUT.xml", "Also write the results as JUnit XML"}};
  }

  std::string notes() const override {
    return "Records nothing, and exits with status 3 if a case fails.\nExample:\n  tael test "
           "examples/credit";
  }

  Exit run() override {
    const FilesRead loaded;
    const PolicyTestResults results = run_policy_tests(folder_);
    refuse_to_overwrite(loaded, junit_);
    std::string text;
    for (const PolicyTestResults::Case& each : results.cases) {
      text += each.failures.empty()
                  ? fmt::format("ok      {}\n", each.name)
                  : fmt::format("FAILED  {} ({}:{})\n", each.name, each.file, each.line);
      for (const std::string& failure : each.failures)
        text += fmt::format("          {}\n", failure);
    }
    text += fmt::format("\n{} of {} passed.\n", std::ssize(results.cases) - results.failed(),
                        counted(std::ssize(results.cases), "case"));
    if (!results.unfired_rules.empty())
      text +=
          fmt::format("No case fires these rules:\n  {}\n", join(results.unfired_rules, "\n  "));
    print_text(text);
    if (!junit_.empty()) write_result(junit_, results.junit_xml());
    return results.failed() == 0 ? Exit::Success : Exit::CheckFailed;
  }

 private:
  std::string folder_;
  std::string junit_;
};

}  // namespace

std::unique_ptr<Command> make_test_command() { return std::make_unique<TestCommand>(); }

}  // namespace tael::cli
