"""Serves the lending decision, decides the made-up applicants through HTTP, and replays the log."""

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
from tempfile import TemporaryDirectory
from typing import Any

FOLDER = Path(__file__).resolve().parent
ROUTE = "/v1/decisions/credit"
TIMED_REQUESTS = 200

Json = dict[str, Any]


@contextmanager
def server(program: str, state: str) -> Iterator[str]:
    """Runs `tael serve` on free loopback ports, and gives its HTTP address."""
    flags = ["--state", state, "--http-port", "0", "--log-format", "json"]
    command = [program, "serve", str(FOLDER), *flags]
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
            process.communicate()


def read_requests() -> list[Json]:
    with open(FOLDER / "applicants.csv", newline="") as file:
        return [
            {
                "id": row.pop("id"),
                "inputs": {
                    name: cell if name in ("customer", "product") else float(cell)
                    for name, cell in row.items()
                },
            }
            for row in csv.DictReader(file)
        ]


def decide(connection: HTTPConnection, request: Json) -> tuple[Json, float]:
    """The answer, and the seconds from sending the request to having it."""
    body = json.dumps(request).encode()
    start = time.perf_counter()
    connection.request("POST", ROUTE, body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    reply = response.read()
    seconds = time.perf_counter() - start
    if response.status != 200:
        sys.exit(f"The server answered {response.status}: {reply.decode()}")
    return json.loads(reply), seconds


def show(answer: Json) -> None:
    risk = answer["scores"]["risk"]
    print(f"  {answer['id']:<18} {risk['score']:>6.1%} {risk['points']:>7.0f}  {answer['outcome']}")
    lines = [f"- {reason['text']}" for reason in answer["reasons"]]
    if offer := answer.get("outputs"):
        lines.append(f"up to NT${offer['most']:,} at {100 * offer['rate']:.1f} per cent")
    for line in lines:
        print(f"{'':<39}{line}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the path of tael")
    program = parser.parse_args().program
    requests = read_requests()
    with TemporaryDirectory() as state:
        with server(program, state) as address, closing(HTTPConnection(address, timeout=30)) as web:
            print(f"Deciding made-up applications at http://{address}{ROUTE}\n")
            print(f"  {'applicant':<18} {'risk':>6} {'points':>7}  outcome")
            for request in requests:
                show(decide(web, request)[0])
            more = (requests[i % len(requests)] | {"id": f"t{i}"} for i in range(TIMED_REQUESTS))
            times = [decide(web, request)[1] * 1e6 for request in more]

        percentiles = statistics.quantiles(times, n=100)
        print(f"\n{TIMED_REQUESTS} more, one at a time, each synced to disk before its answer:")
        print(f"  median {percentiles[49]:.0f} us, 99th percentile {percentiles[98]:.0f} us")
        print("\nThe record of them, checked and computed again:")
        for command in (["log", "verify"], ["replay"]):
            done = subprocess.run(
                [program, *command, "--state", state], capture_output=True, text=True, check=True
            )
            for line in (done.stderr or done.stdout).splitlines():
                print(" ", line.replace(state, "The log").removeprefix("tael: "))


if __name__ == "__main__":
    main()
