#include "decision/check/check.h"

#include "api/backends.h"
#include "cli/commands.h"
#include "cli/state_flags.h"

namespace tael::cli {
namespace {

class CheckCommand : public Command {
 public:
  Options options() override { return {{"FOLDER", &folder_, "", "A decision folder", true}}; }

  std::string notes() const override {
    return "Exits with status 3 if it finds a fault, and lists what it could not "
           "decide.\nExample:\n"
           "  tael check examples/credit";
  }

  Exit run() override {
    const decision::PolicyCheck check =
        check_policy(*decision::load_decision(folder_, {make_backend({})}));
    std::string text;
    for (const std::string& fault : check.faults) text += fmt::format("FAULT      {}\n", fault);
    for (const std::string& question : check.undecided)
      text += fmt::format("undecided  {}\n", question);
    print_text(fmt::format("{}Found {}, and left {} undecided.\n", text,
                           counted(std::ssize(check.faults), "fault"),
                           counted(std::ssize(check.undecided), "question")));
    return check.faults.empty() ? Exit::Success : Exit::CheckFailed;
  }

 private:
  std::string folder_;
};

}  // namespace

std::unique_ptr<Command> make_check_command() { return std::make_unique<CheckCommand>(); }

}  // namespace tael::cli
