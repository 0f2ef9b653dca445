#include <cstdio>
#include <exception>
#include <new>

#include <fmt/core.h>

#include "base/file.h"
#include "base/settings.h"
#include "cli/commands.h"

namespace tael::cli {
namespace {

constexpr CommandEntry kCommands[] = {
    {"score", "Score each row of a table", make_score_command},
    {"verify", "Check that a model gives the scores that you expect", make_verify_command},
    {"inspect", "Show what a model takes and gives, and how it is run", make_inspect_command},
    {"run", "Run a model on tensors in .npy files", make_run_command},
    {"build", "Turn a model into an engine file, which loads at once", make_build_command},
    {"prune", "Remove the heads and channels that matter least", make_prune_command},
    {"bench", "Measure a model's latency and throughput", make_bench_command},
    {"serve", "Serve models and decisions over HTTP and gRPC", make_serve_command},
    {"load", "Put a server under load, and measure its latency", make_load_command},
    {"init", "Make a first decision folder from a model and a table", make_init_command},
    {"check", "Find rules that can never fire, and gaps in tables", make_check_command},
    {"test", "Run the cases in a decision folder's tests", make_test_command},
    {"schema", "Print the JSON Schema of decision.yaml, for editors", make_schema_command},
    {"decide", "Make decisions with a decision folder", make_decide_command},
    {"deploy", "Send a version of a decision to a server or a fleet", make_deploy_command},
    {"backfill", "Compute a decision's features for history, or load it into the windows",
     make_backfill_command},
    {"review", "Settle a referral, or override a decision", make_review_command},
    {"outcomes", "Record how cases turned out, from a table", make_outcomes_command},
    {"log", "Read, check and look after the record of decisions", make_log_command},
    {"replay", "Compute recorded decisions again, and check that they are the same",
     make_replay_command},
    {"compare", "Show which outcomes another version of a decision would change",
     make_compare_command},
    {"report", "Report a decision's rates, stability, power and fairness, from its log",
     make_report_command},
};

// The one place where an exception becomes a message and an exit status.
Exit run_to_the_end(int argc, const char* const* argv) {
  try {
    const Exit exit = run_command_line(kCommands, argc, argv);
    if (std::fflush(stdout) != 0) fail_from_errno("write", "standard output");
    return exit;
  } catch (const std::bad_alloc&) {
    std::fputs("tael: error: out of memory\n", stderr);
  } catch (const std::exception& error) {
    fmt::print(stderr, "tael: error: {}\n", error.what());
  }
  return Exit::Failure;
}

}  // namespace
}  // namespace tael::cli

int main(int argc, char** argv) {
  tael::program_has_flags = true;
  return static_cast<int>(tael::cli::run_to_the_end(argc, argv));
}
