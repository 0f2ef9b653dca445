"""The size of a fleet, worked out from what the suite `windows` measured."""

import math

from bench.records import Figure, Section
from bench.tables import table

SHARD_CPU = "Redis's CPU for each decision"
REPLICA_CPU = "The replica's CPU for each"
SHARD_MEMORY = "Redis's memory for each, with its id"
RATES = (20_000, 1_000_000)
BUSY = 0.5  # The share of each core that is planned for.


def sizing(section: Section) -> str:
    measured = {row.measure: row.value for row in section.records if isinstance(row, Figure)}

    def cores(measure: str) -> list[str]:
        counts = (math.ceil(rate * measured[measure] / 1e6 / BUSY) for rate in RATES)
        return [f"{measured[measure]:.0f} µs", *(f"{count:,}" for count in counts)]

    hourly = (f"{rate * 3600 * measured[SHARD_MEMORY] / 1e9:,.0f} GB" for rate in RATES)
    rows = [
        ["Shards of Redis, each half busy", *cores(SHARD_CPU)],
        ["Cores of replicas, each half busy", *cores(REPLICA_CPU)],
        ["Redis's memory, for each hour kept", f"{measured[SHARD_MEMORY]:,.0f} B", *hourly],
    ]
    titles = ["What", "Measured for one decision", *(f"At {rate:,} a second" for rate in RATES)]
    lines = [dict(zip(titles, row, strict=True)) for row in rows]
    return f"{table(lines)}\n\nMeasured on {section.machine}."
