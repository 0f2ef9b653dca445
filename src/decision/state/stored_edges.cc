#include "decision/state/stored_edges.h"

#include <cstring>

#include "base/error.h"

namespace tael::decision {

std::string key_of_edges(const Vault& vault, int64_t series) {
  return std::string(vault.digest({"edges", Packed(series)}).view(Entry::kKeyBytes));
}

std::string seal_edge(const Vault& vault, const Operation& operation, const SeriesEdge& edge) {
  std::string bytes;
  for (const graph::NodeKey end : edge.edge.ends) bytes += Packed(static_cast<int64_t>(end));
  for (const float& value : edge.edge.values)
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  return vault.seal(bytes, std::string(Packed(edge.series)) + operation.event_key);
}

std::string move_edge(const Vault& vault, const Posting& row, const TenantMask& mask) {
  const std::string bytes = vault.open(row.value);
  std::string moved;
  for (const size_t at : {size_t{0}, sizeof(graph::NodeKey)})
    moved += Packed(static_cast<int64_t>(masked_node(unpack(bytes.substr(at)), mask)));
  return vault.seal(moved + bytes.substr(moved.size()), row.key + std::string(Packed(row.id)));
}

void read_edges(Database& database, const Vault& vault, int64_t series,
                FunctionRef<void(const graph::Edge&)> visit) {
  const std::string key = key_of_edges(vault, series);
  Rows rows =
      database.query("SELECT time, id, value FROM events WHERE key = ? ORDER BY time", Blob{key});
  for (graph::Edge edge; rows.next(); visit(edge)) {
    const std::string bytes = vault.open(rows.bytes(2));
    check_model(bytes.size() >= sizeof edge.ends, "a stored edge is damaged");
    std::memcpy(edge.ends.data(), bytes.data(), sizeof edge.ends);
    edge.time = rows.integer(0);
    edge.event = rows.integer(1);
    edge.values.resize((bytes.size() - sizeof edge.ends) / sizeof(float));
    for (size_t i = 0; i < edge.values.size(); ++i)
      std::memcpy(&edge.values[i], &bytes[sizeof edge.ends + i * sizeof(float)], sizeof(float));
  }
}

}  // namespace tael::decision
