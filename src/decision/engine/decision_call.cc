// One request's way through the decision engine.

#include <algorithm>
#include <future>

#include "base/error.h"
#include "decision/engine/decision_engine.h"
#include "decision/engine/steps.h"
#include "decision/folder/record.h"

namespace tael::decision {
namespace {

// A wait for Redis or a source takes only a part of the time that is left, as the answer must still
// be recorded.
TimePoint part_of_time_until(TimePoint deadline, double part) {
  if (deadline == kNever) return kNever;
  const TimePoint now = Clock::now();
  return now + std::chrono::duration_cast<Duration>((deadline - now) * part);
}

double score_in(const Frame& frame, const DecisionModel& model) {
  const auto score = std::ranges::find(model.variables, "score", &DecisionModel::Variable::name);
  const bool has_one = score != model.variables.end() && score->type == Type::Number &&
                       frame.values[score->slot].is_present();
  return has_one ? frame.values[score->slot].number() : NAN;
}

}  // namespace

// What lasts of a request from one run to the next: it runs again whenever sources have responded.
struct DecisionEngine::Pending {
  Pending(DeploymentPtr its_deployment, Replied its_replied, SourcePool& sources)
      : deployment(std::move(its_deployment)), replied(std::move(its_replied)), inquiry(sources) {}

  DeploymentPtr deployment;
  Replied replied;
  Inquiry inquiry;
  TimePoint began = Clock::now();
  std::atomic<bool> is_answered = false;
  std::optional<RequestBody> body;
  TimePoint inputs_read = kNever;  // In the first run. The waits count as time for look-ups.

  // A store may throw after it was handed the reply, and the caller must still hear exactly once.
  void reply(Reply whole) {
    if (!is_answered.exchange(true)) replied(std::move(whole));
  }
};

class DecisionEngine::DecisionCall {
 public:
  DecisionCall(DecisionEngine& engine, Pending& pending, const Request& request, Replied& replied,
               Reply& reply)
      : engine_(engine),
        intake_(engine.intake_of(pending.deployment->name())),
        stores_(engine.stores_),
        shadows_(engine.shadows_.get()),
        deployment_(pending.deployment),
        inquiry_(pending.inquiry),
        inputs_read_(pending.inputs_read),
        request_(request),
        replied_(replied),
        reply_(reply),
        list_moment_(deployment_->lists->now()),
        body_(*pending.body),
        version_(deployment_->answering(body_)),
        evaluator_(version_.borrow()),
        frame_(evaluator_->frame()),
        operation_(version_.start_operation(0, body_, request.tenant)) {}

  // It hands `replied` on and empties it, or leaves a refusal in the reply, or leaves questions in
  // the inquiry and no trace anywhere else.
  void run() {
    const ListsAsOf lists(deployment_->lists->edits(), list_moment_);
    settle_deadline();
    engine_.admit_tenant(version_, request_.tenant);
    operation_.deadline = reply_.deadline;
    engine_.settle_id(*intake_, operation_);
    const Status inputs = attempt([&] { read_inputs(); });
    mark(Reply::Inputs);
    reply_.times[Reply::Inputs] = inputs_read_ =
        std::min(inputs_read_, reply_.times[Reply::Inputs]);
    if (!inputs.ok()) return refuse_unless_answered(inputs);
    look_up();
    mark(Reply::Lookups);

    const std::unique_ptr<Transaction> transaction = begin_transaction();
    if (settle_known_id(*transaction)) return;
    read_windows(*transaction);
    if (failure_)
      skip_calls();
    else
      settle_calls(*evaluator_, body_, inquiry_);
    if (inquiry_.has_questions()) return;
    evaluator_->finish(Stage::Windows);
    mark(Reply::Windows);

    const Verdict& verdict = evaluator_->decide(std::move(failure_), [&] { return find_cached(); });
    reply_.times[Reply::Models] = verdict.models_ended;
    reply_.times[Reply::Rules] = verdict.rules_ended;
    mark(Reply::Reasons);
    if (verdict.failure) reply_.cause = verdict.failure->cause;
    if (!verdict.is_refusal()) return commit(verdict, *transaction);
    reply_.status = refusal_for(*verdict.failure);
    reply_.has_bad_feature = reply_.cause == Cause::LateFeature && has_bad_feature();
  }

 private:
  bool has_bad_feature() const {
    return std::ranges::any_of(version_.decision().features.listed, [&](const auto& feature) {
      const Flaw flaw = frame_.origins[feature.slot].flaw;
      return frame_.values[feature.slot].is_unavailable() &&
             (flaw == Flaw::Invalid || flaw == Flaw::Stale);
    });
  }

  void mark(Reply::Step step) {
    std::fill(reply_.times.begin() + step, reply_.times.end(), Clock::now());
  }

  void settle_deadline() {
    const TimePoint began = reply_.times[Reply::Began];
    reply_.deadline = request_.deadline;
    for (const std::optional<int64_t> limit :
         {version_.decision().service.deadline, body_.deadline}) {
      if (!limit) continue;
      reply_.deadline = std::min(
          reply_.deadline, request_.received.value_or(began) + std::chrono::microseconds(*limit));
    }
    if (request_.is_turned_away)
      failure_ = {Cause::Overload, "the queue is full"};
    else if (began >= reply_.deadline)
      failure_ = {Cause::Overload, "the deadline passed before the request's turn came"};
  }

  TimePoint part_of_time_left(double part) const {
    return part_of_time_until(reply_.deadline, part);
  }

  void read_inputs() {
    operation_.arrival = stores_.note_arrival();
    evaluator_->read_inputs(*body_.inputs, *operation_.arrival, [&](std::string_view name) {
      return deployment_->knows_field(nullptr, name);
    });
    // Its own arrival is never too far ahead, even if the clock has just been set back.
    if (frame_.time > *operation_.arrival) version_.check_lead(frame_.time);
  }

  // Inputs that this version refuses may have been answered by an earlier one.
  void refuse_unless_answered(const Status& refusal) {
    const std::unique_ptr<Transaction> transaction = stores_.store().begin(operation_);
    reply_.status = refusal;
    if (transaction->id_state() == IdState::Answered) transaction->repeat(reply_when_durable({}));
  }

  void look_up() {
    const Decision& decision = version_.decision();
    if (failure_) {
      for (const Lookup& lookup : decision.features.lookups)
        lookup.go_without(Flaw::Skipped, frame_);
    } else if (!decision.features.lookups.empty()) {
      const uint64_t misses = stores_.lookups().counts().misses;
      const std::string problem =
          fetch_lookups(decision, body_, stores_.lookups(),
                        part_of_time_left(stores_.is_shared() ? 0.5 : 0.75), frame_);
      if (stores_.redis() != nullptr && stores_.lookups().counts().misses != misses)
        stores_.note_lookups(problem);
    }
    evaluator_->finish(Stage::Lookups);
  }

  void skip_calls() {
    for (const Lookup& lookup : version_.decision().features.lookups) {
      if (lookup.call) lookup.go_without(Flaw::Skipped, frame_);
    }
  }

  bool goes_by_clock() const {
    const std::optional<int32_t> slot = version_.decision().features.requests().time_slot;
    return !takes_events_time_ && !(slot && frame_.values[*slot].is_present());
  }

  // A request that came before as an event took place then, and so is that event in the windows.
  std::unique_ptr<Transaction> begin_transaction() {
    plan_windows();
    std::unique_ptr<Transaction> transaction = stores_.store().begin(operation_);
    if (transaction->id_state() != IdState::OtherTime || !goes_by_clock()) return transaction;
    frame_.time = transaction->other_time();
    takes_events_time_ = true;
    transaction.reset();
    operation_.snapshot.clear();
    look_up();
    plan_windows();
    return stores_.store().begin(operation_);
  }

  void plan_windows() {
    operation_.time = frame_.time;
    operation_.accesses.clear();
    operation_.latest_arrival =
        goes_by_clock() ? std::optional(stores_.latest_arrival()) : std::nullopt;
    if (stores_.is_shared() && operation_.snapshot.empty())
      write_features(*evaluator_, operation_.snapshot);
    // Even a request that is out of time has to claim its id, or it could be answered twice.
    operation_.deadline =
        failure_ ? Clock::now() + std::chrono::milliseconds(50) : part_of_time_left(0.75);
    version_.add_event(0, frame_, operation_);
    window_reads_ = version_.add_reads(frame_, operation_);
    feed_other_versions(
        [&](const Version& other, const Frame& event) { other.add_event(0, event, operation_); });
  }

  void feed_other_versions(FunctionRef<void(const Version&, const Frame& event)> feed) {
    const auto is_fed = [&](int64_t series) {
      return std::ranges::count(version_.series_ids(), series) > 0;
    };
    for (const Deployment::VersionPtr& other : intake_->versions) {
      if (other.get() == &version_ || std::ranges::all_of(other->series_ids(), is_fed)) continue;
      // What it cannot read is no fault in this request.
      const Status status = attempt([&] {
        Frame event;
        other->read_event(
            0, *body_.inputs, frame_.time, [](std::string_view) { return true; }, event);
        feed(*other, event);
      });
      if (!status.ok()) other->note_missed(0, version_, operation_);
    }
  }

  // Repeats the answer that the id has, or refuses a conflict. False if there is still to decide.
  bool settle_known_id(Transaction& transaction) {
    switch (transaction.id_state()) {
      case IdState::Conflict:
      case IdState::OtherTime: reply_.status = id_conflict(); return true;
      case IdState::Answered: transaction.repeat(reply_when_durable({})); return true;
      default: return false;
    }
  }

  void read_windows(Transaction& transaction) {
    if (transaction.id_state() == IdState::Resumed) {
      restore_features(document().parse(transaction.snapshot()), *evaluator_);
      const std::vector<KeyAccess> asked = operation_.accesses;
      plan_windows();
      // Only what the store was asked for can be read.
      if (!std::ranges::equal(asked, operation_.accesses, {}, &KeyAccess::key, &KeyAccess::key)) {
        failure_ = {Cause::StoreError, "another version began this request, with other windows"};
        return;
      }
    }
    const auto settle = [&] {
      follow_earlier_arrivals(transaction);
      version_.settle_windows(window_reads_, operation_, transaction, frame_);
    };
    // A shared store may be asked again, for a busy key's pages.
    if (!stores_.is_shared())
      settle();
    else if (transaction.id_state() == IdState::Unreachable || !attempt(settle).ok())
      failure_ = {Cause::StoreError, "the shared store did not answer"};
    if (!failure_) version_.settle_subgraphs(operation_, transaction, stores_.store(), frame_);
  }

  // A request that goes by the clock may have been overtaken since it read it, or another replica's
  // clock may be ahead. Whatever reached its keys first must not lie in its future.
  void follow_earlier_arrivals(Transaction& transaction) {
    if (!goes_by_clock()) return;
    for (const Version::WindowRead& window_read : window_reads_) {
      if (!window_read.access) continue;
      transaction.read(*window_read.access, [&](Timeline& events, Coverage /*coverage*/) {
        frame_.time =
            events.latest_time({frame_.time, operation_.time + kClockSlack}).value_or(frame_.time);
      });
    }
    // The clock may even have jumped ahead in between.
    operation_.latest_arrival = stores_.latest_arrival();
    if (std::exchange(operation_.time, frame_.time) != frame_.time ||
        *operation_.latest_arrival > frame_.time + kClockSlack)
      window_reads_ = version_.add_reads(frame_, operation_);
  }

  static JsonDocument& document() {
    thread_local JsonDocument parser;
    return parser;
  }

  std::optional<CachedScore> find_cached() {
    if (stores_.log() == nullptr || operation_.customer.empty()) return std::nullopt;
    const std::optional<Entry> last = stores_.log()->last_scores(operation_);
    // Another version's scores may be on another scale.
    if (!last || last->version != version_.hash()) return std::nullopt;
    return CachedScore{&document().parse(stores_.vault().open(last->body)),
                       std::max<int64_t>(wall_time() - last->recorded, 0)};
  }

  void add_outcome(std::string_view outcome) {
    if (!version_.reads_outcomes() &&
        std::ranges::none_of(intake_->versions, &Version::reads_outcomes))
      return;
    // The transaction holds only the keys that it began with.
    const size_t held = operation_.accesses.size();
    version_.add_outcome(frame_, outcome, operation_);
    feed_other_versions([&](const Version& other, const Frame& event) {
      other.add_outcome(event, outcome, operation_);
    });
    operation_.accesses.resize(held);
  }

  void commit(const Verdict& verdict, Transaction& transaction) {
    reply_.version = version_.hash();
    reply_.outcome = verdict.outcome;
    if (verdict.failure) reply_.remedy = verdict.remedy;
    for (const FeatureSet::Feature& feature : version_.decision().features.listed) {
      if (const Flaw flaw = frame_.origins[feature.slot].flaw; flaw != Flaw::None)
        reply_.notes.emplace_back(feature.name, flaw);
    }
    reply_.decision = version_.shared_decision();
    reply_.fired = verdict.fired;
    for (const DecisionModel& model : reply_.decision->models)
      reply_.scores.push_back(score_in(frame_, model));
    add_outcome(verdict.outcome);
    std::string text;
    if (stores_.log() == nullptr) {
      write_answer(*evaluator_, body_.id, text);
      return transaction.commit({}, false, std::move(text), reply_when_durable({}));
    }
    text.reserve(2048);
    const size_t answer_size = write_record(
        *evaluator_, {body_.id, request_.tenant, request_.trace_id, list_moment_}, text);
    Entry entry = make_entry(*evaluator_, operation_, text, answer_size, stores_.vault());
    const bool has_scores = version_.decision().service.uses_cached_scores && !verdict.failure;
    transaction.commit(std::move(entry), has_scores, answer_in(text, answer_size),
                       reply_when_durable(case_for_shadows()));
  }

  std::optional<Shadows::Case> case_for_shadows() const {
    if (deployment_->shadows.empty() || reply_.cause == Cause::Overload) return std::nullopt;
    Shadows::Case decided{deployment_,       &version_,   body_,
                          operation_.tenant, frame_.time, operation_.event_key};
    decided.list_moment = list_moment_;
    decided.inquiry = inquiry_;
    for (const Window& window : version_.decision().features.windows) {
      const Value& value = frame_.values[window.slot];
      decided.windows.push_back({value, std::nullopt, frame_.origins[window.slot]});
      if (value.is_present() && window.type == Type::String)
        decided.windows.back().text = value.string();
    }
    for (const Subgraph& subgraph : version_.decision().features.subgraphs) {
      if (const Value& sample = frame_.values[subgraph.slot]; sample.is_present())
        decided.samples[subgraph.definition] = {std::string(sample.string()),
                                                frame_.origins[subgraph.slot]};
    }
    return decided;
  }

  OnAnswer reply_when_durable(std::optional<Shadows::Case> decided) {
    return [reply = std::move(reply_), replied = std::exchange(replied_, nullptr),
            shadows = shadows_, intake = intake_,
            decided = std::move(decided)](const Status& status, std::string answer) mutable {
      reply.status = status;
      reply.answer = std::move(answer);
      reply.times[Reply::Recorded] = Clock::now();
      replied(std::move(reply));
      if (decided && status.ok()) shadows->offer(std::move(*decided));
    };
  }

  DecisionEngine& engine_;
  const IntakePtr intake_;
  Stores& stores_;
  Shadows* shadows_;
  const DeploymentPtr& deployment_;
  Inquiry& inquiry_;
  TimePoint& inputs_read_;
  const Request& request_;
  Replied& replied_;
  Reply& reply_;

  const ListMoment list_moment_;
  const RequestBody& body_;
  const Version& version_;
  const Pool<Evaluator>::Loan evaluator_;
  Frame& frame_;
  Operation operation_;
  std::vector<Version::WindowRead> window_reads_;
  std::optional<Failure> failure_;
  bool takes_events_time_ = false;
};

void DecisionEngine::decide(const DeploymentPtr& deployment, const Request& request,
                            Replied replied) {
  carry_on(std::make_shared<Pending>(deployment, std::move(replied), stores_.sources()), request);
}

void DecisionEngine::carry_on(const std::shared_ptr<Pending>& pending, const Request& request) {
  Replied replied_once = [pending](Reply whole) { pending->reply(std::move(whole)); };
  Reply reply;
  reply.times.fill(pending->began);
  const Status thrown = attempt([&] {
    if (!pending->body) pending->body = request.read();
    DecisionCall(*this, *pending, request, replied_once, reply).run();
  });
  if (!thrown.ok()) return pending->reply({.status = thrown, .times = reply.times});
  if (!replied_once) return;  // The transaction has taken it.
  if (!pending->inquiry.has_questions()) return replied_once(std::move(reply));

  const TimePoint deadline = part_of_time_until(reply.deadline, 0.75);
  if (!request.resume) {
    pending->inquiry.ask_and_wait(deadline);
    return carry_on(pending, request);
  }
  const auto rest = [this, pending, request, tenant = std::string(request.tenant),
                     trace_id = std::string(request.trace_id)] {
    Request own = request;
    own.tenant = tenant;
    own.trace_id = trace_id;
    carry_on(pending, own);
  };
  pending->inquiry.ask(deadline, [resume = request.resume, rest] { resume(rest); });
}

Reply DecisionEngine::decide(const DeploymentPtr& deployment, const Request& request) {
  const auto promise = std::make_shared<std::promise<Reply>>();
  decide(deployment, request, [promise](Reply reply) { promise->set_value(std::move(reply)); });
  return promise->get_future().get();
}

}  // namespace tael::decision
