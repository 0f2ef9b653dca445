"""Serves the credit model, scores the made-up applicants through HTTP and prints the latency."""

import argparse
import csv
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
ROUTE = "/v2/models/model/infer"  # A model file is served under its name.
TIMED_REQUESTS = 2000

Applicant = dict[str, float]


@contextmanager
def server(program: str) -> Iterator[str]:
    """Runs `tael serve` on free loopback ports, and gives its HTTP address."""
    ports = ["--http-port", "0", "--grpc-port", "0", "--metrics-port", "0"]
    command = [program, "serve", str(FOLDER / "model.json"), *ports, "--log-format", "json"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            log = ""
            for line in process.stderr or []:
                log += line
                entry = json.loads(line) if line.startswith("{") else {}
                if entry.get("event") == "listening" and entry["protocol"] == "http":
                    yield entry["address"]
                    return
            sys.exit(f"The server did not start:\n{log}")
        finally:
            process.terminate()


def read_applicants() -> dict[str, Applicant]:
    with open(FOLDER / "applicants.csv", newline="") as file:
        return {
            row["id"]: {name: float(cell) for name, cell in row.items() if name != "id"}
            for row in csv.DictReader(file)
        }


def score(connection: HTTPConnection, applicant: Applicant) -> tuple[float, float]:
    """The chance of default, and the seconds from sending the request to having the reply."""
    body = json.dumps({"rows": [applicant]}).encode()
    start = time.perf_counter()
    connection.request("POST", ROUTE, body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    reply = response.read()
    seconds = time.perf_counter() - start
    if response.status != 200:
        sys.exit(f"The server answered {response.status}: {reply.decode()}")
    return json.loads(reply)["outputs"][0]["data"][0], seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the path of tael")
    applicants = read_applicants()
    with (
        server(parser.parse_args().program) as address,
        closing(HTTPConnection(address, timeout=30)) as connection,
    ):
        print(f"Scoring made-up applicants at http://{address}{ROUTE}\n")
        print(f"  {'applicant':<20} chance of default")
        for name, applicant in applicants.items():
            print(f"  {name:<20} {score(connection, applicant)[0]:>17.1%}")

        rows = list(applicants.values())
        times = [score(connection, rows[i % len(rows)])[1] * 1e6 for i in range(TIMED_REQUESTS)]
    percentiles = statistics.quantiles(times, n=100)
    print(f"\nLatency of {TIMED_REQUESTS:,} requests, one at a time, this Python client included:")
    print(f"  median {percentiles[49]:.0f} us, 99th percentile {percentiles[98]:.0f} us")


if __name__ == "__main__":
    main()
