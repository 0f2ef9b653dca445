#pragma once

#include <memory>
#include <string>
#include <vector>

#include "decision/engine/request.h"
#include "decision/folder/evaluator.h"
#include "decision/state/pool.h"
#include "decision/state/store.h"

namespace tael::decision {

// A version of a decision, joined to a store: it turns frames into operations, and events into the
// values of windows. Safe to share among threads.
class Version {
 public:
  // Where each window looks, for one request.
  struct WindowRead {
    std::optional<size_t> access;  // None if the window has no key, or is not possible.
    int64_t start = 0;
    int64_t end = 0;  // Later than the request's own time only if the clock has been set back.
  };

  // The vault must outlive it.
  Version(std::shared_ptr<const Decision> decision, const Vault& vault);

  const Decision& decision() const { return *decision_; }
  const std::shared_ptr<const Decision>& shared_decision() const { return decision_; }
  const std::string& hash() const { return decision_->version; }
  Pool<Evaluator>::Loan borrow() const { return evaluators_.borrow(); }

  // By series.
  const std::vector<int64_t>& series_ids() const { return series_ids_; }
  // What a series is called where tenants share it.
  int64_t shared_series_id(int32_t series) const;
  // What it would be called if its summaries held only totals, as all did in feature state 1.
  int64_t plain_series_id(int32_t series) const;
  bool separates_tenants() const { return decision_->service.tenants == Tenants::Separate; }
  // An event type's name in the log and the stores. That of the requests is empty.
  std::string_view stored_name(int32_t event_type) const;
  // The index of the event type with this name. The decision's own name is that of its requests
  // too.
  std::optional<int32_t> find_event_type(std::string_view name) const;

  // All but the time, the customer and the accesses.
  Operation start_operation(int32_t event_type, const RequestBody& body,
                            std::string_view tenant) const;
  // The customer as text. Empty if there is none.
  std::string customer_in(int32_t event_type, const Inputs& inputs) const;

  // Reads an event that needs no decision. Throws as EventType::read does, and for one too far
  // ahead.
  void read_event(int32_t event_type, const Inputs& inputs, int64_t arrival,
                  FunctionRef<bool(std::string_view)> is_known, Frame& frame) const;
  void check_lead(int64_t time) const;

  // Adds an access for each series that takes the event, unless the operation has one.
  // A series that reads the outcome gets its access, and no event until add_outcome().
  void add_event(int32_t event_type, const Frame& event, Operation& operation) const;
  // In place of that, for an event that only `reader` could read, as when it lacks an input.
  void note_missed(int32_t event_type, const Version& reader, Operation& operation) const;
  bool reads_outcomes() const { return reads_outcomes_; }
  void add_outcome(const Frame& request, std::string_view outcome, Operation& operation) const;
  // Adds what the windows read. It settles those that can read nothing.
  std::vector<WindowRead> add_reads(Frame& request, Operation& operation) const;
  void settle_windows(const std::vector<WindowRead>& window_reads, const Operation& operation,
                      Transaction& transaction, Frame& request) const;
  // Settles one window that has an access, and holds and changes nothing in the store.
  void peek_window(size_t window, const WindowRead& window_read, const Operation& operation,
                   Store& store, Frame& request) const;

  // Adds a lease on each of its graphs. The next two need those.
  void open_graphs(Store& store, std::vector<Graphs::Lease>& leases) const;
  void settle_subgraph(const Subgraph& subgraph, const Operation& operation, Graphs& graphs,
                       FunctionRef<Coverage(size_t access)> coverage, Frame& request) const;
  void settle_subgraphs(const Operation& operation, const Transaction& transaction, Store& store,
                        Frame& request) const;

 private:
  void settle_window(size_t window, const WindowRead& window_read, const Operation& operation,
                     Timeline& events, Coverage coverage, Frame& request) const;
  int64_t digest_of(std::string_view value) const;
  void add_to_series(int32_t series, const Frame& event, std::span<const Value> values,
                     Operation& operation) const;
  TenantMask mask_for(const Operation& operation) const;
  GraphDefinition graph_of(const Subgraph& subgraph) const;
  void add_edge(int32_t series, const Frame& event, Operation& operation) const;
  void add_graph_reads(Frame& request, Operation& operation) const;
  size_t access_for(int32_t series, std::string_view key, Operation& operation) const;

  std::shared_ptr<const Decision> decision_;
  const Vault& vault_;
  std::vector<int64_t> series_ids_;
  bool reads_outcomes_ = false;
  std::shared_ptr<const std::string> phrases_;
  mutable Pool<Evaluator> evaluators_;
};

}  // namespace tael::decision
