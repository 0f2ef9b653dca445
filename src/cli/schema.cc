#include "decision/folder/schema.h"

#include "cli/commands.h"
#include "cli/state_flags.h"

namespace tael::cli {
namespace {

class SchemaCommand : public Command {
 public:
  Options options() override { return {}; }

  std::string notes() const override {
    return "Example:\n  tael schema > credit/decision.schema.json\n"
           "Then begin decision.yaml with the line\n"
           "  # yaml-language-server: $schema=decision.schema.json";
  }

  Exit run() override {
    print_text(std::string(decision::folder_schema()));
    return Exit::Success;
  }
};

}  // namespace

std::unique_ptr<Command> make_schema_command() { return std::make_unique<SchemaCommand>(); }

}  // namespace tael::cli
