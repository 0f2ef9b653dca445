// A kernel that holds the whole model and stays: see kernels/resident.cuh.

#include "backends/cuda/codegen/mailbox.h"
#include "backends/cuda/codegen/routines.h"
#include "backends/cuda/codegen/whole_model_body.h"
#include "backends/cuda/kernels/protocol.h"
#include "base/strings.h"

namespace tael::cuda {
namespace {

void open_mailbox(WholeModelBody& body, const MailboxLayout& mailbox, int64_t inputs_offset) {
  KernelWriter& writer = body.writer();
  writer.include("resident.cuh");
  const std::array arguments{writer.argument({Argument::Kind::Mailbox}, "const Word", "words"),
                             writer.argument({Argument::Kind::Pause}, "const Word", "pause"),
                             writer.argument({Argument::Kind::Ended}, "Word", "ended"),
                             fmt::format("shared + {}", inputs_offset),
                             fmt::format("shared + {}", inputs_offset + mailbox.first_kept_byte),
                             writer.hold(gpu::kMailboxBytes)};
  body.line("Mailbox<{}, {}> mailbox({});", mailbox.polled_words,
            mailbox.kept_bytes / gpu::kTransferUnit, join(arguments));
}

// Each output goes as soon as it is ready, so that the host can take it meanwhile.
void compute_and_answer(WholeModelBody& body, const Schedule& schedule) {
  const auto send = [&](const WholeModelBody::Answer& answer) {
    body.line("mailbox.answer({}, {}, {});", answer.row_elements, answer.reader, answer.words);
  };
  const std::vector<Output>& outputs = schedule.graph().outputs;
  for (size_t done = 0; done <= body.step_count(); ++done) {
    if (done > 0) body.compute(done - 1);
    for (int64_t index = 0; index < std::ssize(outputs); ++index) {
      if (schedule.steps_before(outputs[index].value) != done) continue;
      send(body.answer_of(index));
      body.routine().answer_order.push_back(index);
    }
  }
  if (const auto faults = body.answer_of_faults()) send(*faults);
}

}  // namespace

std::optional<Routine> write_resident(const Schedule& schedule, const Target& target) {
  if (!can_be_one_kernel(schedule)) return std::nullopt;
  const std::optional<MailboxLayout> mailbox = lay_out_mailbox(schedule.segment());
  if (!mailbox) return std::nullopt;
  const int cluster_size = choose_cluster_size(schedule, target, 1);
  Storage storage = schedule.place(kOneRow, gpu::kTransferUnit, cluster_size == 1);
  // The inputs lie as in the mailbox, beyond the reach of other values.
  const int64_t inputs_offset = storage.bytes;
  for (size_t index = 0; index < mailbox->offsets.size(); ++index)
    storage.offsets[schedule.graph().inputs[index].value] = inputs_offset + mailbox->offsets[index];
  storage.bytes += mailbox->first_kept_byte + mailbox->kept_bytes;

  WholeModelBody body({schedule, target, storage, kOneRow, cluster_size, kWeightRegisters, true},
                      "resident model");
  if (!body.has_all_steps()) return std::nullopt;
  open_mailbox(body, *mailbox, inputs_offset);
  body.line("announce_start();");
  body.preload();
  body.line("for (await_cluster_start();; mailbox.finish()) {{");
  body.prepare_from(0);
  body.clear_faults();
  body.line("if (!mailbox.receive()) return;");
  compute_and_answer(body, schedule);
  body.line("}}");
  return body.finish(cluster_size, target.shared_bytes);
}

}  // namespace tael::cuda
