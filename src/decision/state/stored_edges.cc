#include "decision/state/stored_edges.h"

#include <cstring>

#include "base/error.h"

namespace tael::decision {

std::string key_of_edges(const Vault& vault, int64_t series) {
  return std::string(vault.digest({"edges", Packed(series)}).view(Entry::kKeyBytes));
}

std::vector<Posting> edge_postings(const Vault& vault, const Operation& operation) {
  std::vector<Posting> rows;
  for (const auto& [series, span, edge] : operation.edges) {
    std::string bytes;
    for (const graph::NodeKey end : edge.ends) bytes += Packed(static_cast<int64_t>(end));
    for (const float& value : edge.values)
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    rows.push_back({.key = key_of_edges(vault, series),
                    .time = operation.time,
                    .id = unpack(operation.event_key),
                    .expires = operation.expiry(span),
                    .customer = owner_of(operation.customer),
                    .value = vault.seal(bytes, std::string(Packed(series)) + operation.event_key)});
  }
  return rows;
}

graph::Edge edge_in(const Vault& vault, const Posting& row) {
  graph::Edge edge{.time = row.time, .event = static_cast<uint64_t>(row.id)};
  const std::string bytes = vault.open(row.value);
  check_model(bytes.size() >= sizeof edge.ends, "a stored edge is damaged");
  std::memcpy(edge.ends.data(), bytes.data(), sizeof edge.ends);
  edge.values.resize((bytes.size() - sizeof edge.ends) / sizeof(float));
  for (size_t i = 0; i < edge.values.size(); ++i)
    std::memcpy(&edge.values[i], &bytes[sizeof edge.ends + i * sizeof(float)], sizeof(float));
  return edge;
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
  while (rows.next()) {
    visit(edge_in(
        vault,
        {.time = rows.integer(0), .id = rows.integer(1), .value = std::string(rows.bytes(2))}));
  }
}

}  // namespace tael::decision
