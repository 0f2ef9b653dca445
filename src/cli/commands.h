#pragma once

#include <memory>

#include "cli/command.h"

namespace tael::cli {

// Each is defined in the file of its name or its topic, and listed in main.cc.
std::unique_ptr<Command> make_backfill_command();
std::unique_ptr<Command> make_bench_command();
std::unique_ptr<Command> make_build_command();
std::unique_ptr<Command> make_check_command();
std::unique_ptr<Command> make_decide_command();
std::unique_ptr<Command> make_deploy_command();
std::unique_ptr<Command> make_init_command();
std::unique_ptr<Command> make_inspect_command();
std::unique_ptr<Command> make_load_command();
std::unique_ptr<Command> make_log_command();
std::unique_ptr<Command> make_replay_command();
std::unique_ptr<Command> make_prune_command();
std::unique_ptr<Command> make_compare_command();
std::unique_ptr<Command> make_report_command();
std::unique_ptr<Command> make_review_command();
std::unique_ptr<Command> make_outcomes_command();
std::unique_ptr<Command> make_run_command();
std::unique_ptr<Command> make_schema_command();
std::unique_ptr<Command> make_score_command();
std::unique_ptr<Command> make_serve_command();
std::unique_ptr<Command> make_test_command();
std::unique_ptr<Command> make_verify_command();

}  // namespace tael::cli
