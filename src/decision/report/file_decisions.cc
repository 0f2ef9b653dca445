#include "decision/report/file_decisions.h"

#include <algorithm>

#include "base/settings.h"

namespace tael::decision {
namespace {

void note_what_a_file_lacks(const Decision& decision, bool has_times,
                            std::vector<std::string>& notes) {
  if (decision.reads_redis())
    add_note("A file holds nothing of Redis, so its look-ups take their 'otherwise'.", notes);
  for (const Series& series : decision.features.series) {
    if (series.event_type != 0) {
      add_note(fmt::format("The file has no {}, so the windows over them are empty.",
                           decision.features.event_types[series.event_type].name),
               notes);
    } else if (!has_times) {
      add_note(
          fmt::format(
              "The file's rows have no times, so each window sees all the rows above; {} names "
              "a column of times.",
              setting_name("--time")),
          notes);
    }
  }
}

RequestBody declared_inputs(const EventType& event_type, const Frame& frame) {
  Inputs declared;
  for (const InputField& field : event_type.fields) {
    if (!field.is_array())
      declared.add(field.name, frame.values[field.slot]);
    else if (frame.tensors[field.slot])
      declared.add(field.name, frame.tensors[field.slot]->values<double>());
  }
  return RequestBody::of(std::nullopt, std::move(declared));
}

}  // namespace

PastEvent past_event(const Version& version, int32_t event_type, const Inputs& inputs,
                     int64_t time) {
  Frame frame;
  version.read_event(event_type, inputs, time, [](std::string_view) { return true; }, frame);
  return {.event_type = event_type,
          .body = declared_inputs(version.decision().features.event_types[event_type], frame),
          .time = time,
          .is_wanted = false};
}

PastEvent past_request(const Inputs& inputs, int64_t time, Evaluator& evaluator) {
  evaluator.read_inputs(inputs, time, [](std::string_view) { return true; });
  return {.body = declared_inputs(evaluator.decision().features.requests(), evaluator.frame()),
          .time = time};
}

void decide_file(const std::shared_ptr<const Decision>& decision, const std::string& path,
                 const RequestFileOptions& options, std::vector<std::string>& notes,
                 FunctionRef<void(size_t row, const std::string& id, const Evaluator&)> visit,
                 const std::function<void(size_t row, const std::string& id)>& refuse) {
  const EventType& requests = decision->features.requests();
  const int64_t now = wall_time();
  std::vector<PastEvent> events;
  struct Place {
    size_t row;
    int64_t line;
    std::string id;
  };
  std::vector<Place> sources;  // By event.
  size_t rows = 0;
  std::string first_refusal;
  Evaluator checker(decision);
  const std::string name = table_name(path);
  std::string_view unit;
  at_place(name, [&] {
    RequestFile file(path, requests, options);
    unit = file.unit();
    file.for_each([&](RequestRow& row) {
      const std::string line = fmt::format("{} {}", unit, row.line);
      if (!row.problem.empty()) fail(ErrorCode::InvalidArgument, "{}: {}", line, row.problem);
      const Status status = attempt([&] {
        events.push_back(past_request(*row.body.inputs, row.time.value_or(now), checker));
      });
      if (status.ok()) return sources.push_back({rows++, row.line, std::move(row.id)});
      if (first_refusal.empty()) first_refusal = fmt::format("{}: {}", line, status.message);
      if (!refuse) throw Error(ErrorCode::InvalidArgument, first_refusal);
      refuse(rows++, row.id);
    });
    if (events.empty())
      throw Error(ErrorCode::InvalidArgument, rows == 0 ? "it has no requests" : first_refusal);
    if (!first_refusal.empty()) {
      add_note(fmt::format("Version {:.12} refuses some rows, such as {}.", decision->version,
                           first_refusal),
               notes);
    }
    for (const std::string& note : file.notes()) add_note(name + ": " + note, notes);
  });
  note_what_a_file_lacks(*decision, requests.time_slot || !options.time.empty(), notes);

  compute_history(
      decision, events, HistoryOrder::Time,
      [&](size_t index) { return fmt::format("{}: {} {}", name, unit, sources[index].line); },
      [&](size_t index, Evaluator& evaluator) {
        evaluator.decide(std::nullopt, [] { return std::optional<CachedScore>(); });
        visit(sources[index].row, sources[index].id, evaluator);
      });
}

void add_note(std::string note, std::vector<std::string>& notes) {
  if (std::ranges::count(notes, note) == 0) notes.push_back(std::move(note));
}

}  // namespace tael::decision
