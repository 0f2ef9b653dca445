#include "cli/scoring_flags.h"

namespace tael::cli {

Options ScoringFlags::options(const Options& own) {
  model.threads = available_cores();
  return Options{
             model.argument(),
             {"INPUT", &input, "",
              "CSV, JSON Lines, Parquet (or a folder), Arrow, xlsx or NPY; - is standard input",
              true},
             {"--id", &id, "COL", "The column that names each row, by name or by number from 1"},
             {"--label", &label, "COL", "The column of outcomes, which the model does not read"},
             {"--raw", &raw, "", "Give margins, the scores before the link function"},
             {"--select", &output_name, "NAME", "Give this output of the model as the score"},
         } +
         own +
         Options{{.names = "--batch-size",
                  .target = &batch_size,
                  .value = "N",
                  .help = "The most rows in one call of the model. No score depends on it",
                  .least = 1}} +
         model.settings() + table.options("Reading the table (all inferred unless given)");
}

FileScorer ScoringFlags::open(ProgressBar& progress, bool keep_going) const {
  const Graph graph = model.load();
  const TableOptions reading = table.resolve(id, label);
  return {graph,
          model.path,
          *model.backend(),
          {.input = input,
           .table = reading,
           .raw = raw,
           .select = output_name,
           .batch_rows = batch_size,
           .explainer = explain.make(graph, model, output_name, reading),
           .threads = model.threads,
           .keep_going = keep_going,
           .notify = [&progress](const std::string& note) {
             progress.erase();
             print_note(note);
           }}};
}

}  // namespace tael::cli
