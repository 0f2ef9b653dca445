#include "decision/state/store.h"

#include <bit>

namespace tael::decision {

std::vector<SeriesEdge> Operation::dated_edges() const {
  std::vector<SeriesEdge> dated = edges;
  for (SeriesEdge& each : dated) {
    each.edge.time = time;
    each.edge.event = unpack(event_key);
  }
  return dated;
}

Status id_conflict() {
  return {Status::AlreadyExists, "this id was used with other inputs: each request needs its own"};
}

std::string seal_value(const Vault& vault, const Operation& operation, const KeyAccess& access) {
  const Packed bits(std::bit_cast<int64_t>(*access.adds));
  if (!vault.has_key()) return std::string(bits);
  // With the context, equal amounts do not look equal.
  return vault.seal(bits, access.key + operation.event_key);
}

double open_value(const Vault& vault, std::string_view sealed) {
  return std::bit_cast<double>(unpack(vault.has_key() ? vault.open(sealed) : sealed));
}

}  // namespace tael::decision
