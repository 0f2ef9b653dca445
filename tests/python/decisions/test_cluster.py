"""Three replicas behind a real HAProxy, as deploy/haproxy.cfg sets it up, with a real Redis."""

import contextlib
import resource
import socket
import socketserver
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from balancer import CALLERS, CARDS, Callers, haproxy
from decisions import PAYMENTS, as_history, ask, kill, make_folder, post, records, replayed
from servers import wait_until

pytestmark = pytest.mark.sanitized


class Link(socketserver.ThreadingTCPServer):
    """A way to Redis on which each command takes `delay` seconds more."""

    daemon_threads = True
    delay = 0

    def __init__(self, redis):
        super().__init__(("127.0.0.1", 0), None)
        self.redis = redis
        self.url = f"redis://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def finish_request(self, replica, _):
        def copy(source, sink, pause):
            with contextlib.suppress(OSError):
                while data := source.recv(1 << 16):
                    time.sleep(pause())
                    sink.sendall(data)
            with contextlib.suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)

        address = ("127.0.0.1", self.redis.port)
        with contextlib.suppress(OSError), socket.create_connection(address) as redis:
            threading.Thread(target=copy, args=[redis, replica, lambda: 0], daemon=True).start()
            copy(replica, redis, lambda: self.delay)


def test_no_answer_is_lost_or_counted_twice_as_replicas_and_redis_fail(
    tael, serve, redis, tmp_path
):
    folder = make_folder(tmp_path / "pay", PAYMENTS)
    (tmp_path / "key").write_text("5e" * 32)
    states = [tmp_path / f"state-{n}" for n in range(3)]
    flags = ["--store=redis", "--key-file", tmp_path / "key", "--agent-port=0", "--threads=1"]
    with Link(redis) as link:
        urls = [link.url, redis.url, redis.url]
        replicas = [
            serve(folder, "--state", state, "--redis", url, *flags)
            for state, url in zip(states, urls, strict=True)
        ]
        with haproxy(replicas, tmp_path) as port, ThreadPoolExecutor(CALLERS) as pool:
            callers = Callers(port)
            running = [pool.submit(callers.run) for _ in range(CALLERS)]
            try:
                wait_until(lambda: min(callers.shares_of_the_next(200)) > 0.25)

                link.delay = 0.4  # Taking turns, with no weights, it would keep a third.
                wait_until(lambda: callers.shares_of_the_next(300)[0] < 0.2)
                link.delay = 0
                wait_until(lambda: callers.shares_of_the_next(200)[0] > 0.25)

                kill(serve, replicas[1])
                wait_until(lambda: callers.shares_of_the_next(200)[1] == 0)

                failures = callers.failures
                redis.process.kill()
                redis.process.wait()
                wait_until(lambda: callers.failures > failures + CALLERS)
                redis.start()
                callers.shares_of_the_next(200)
            finally:
                callers.done.set()
            for caller in running:
                caller.result()
        link.shutdown()

    # Every answer is on record once, as it was given, though some replicas hold the same one.
    others = ["--state", states[1], "--state", states[2], "--key-file", tmp_path / "key"]
    merged = records(tael, states[0], *others)
    assert sorted(record["id"] for record in merged) == sorted(callers.answers)
    assert all(callers.answers[record["id"]].items() <= record.items() for record in merged)
    assert sum(len(records(tael, state, *others[-2:])) for state in states) > len(merged)
    assert replayed(tael, states[0], *others) == ["same"] * len(merged)
    assert tael("log", "verify", "--state", states[0], *others).stdout.count("is sound") == 3

    # The killed replica comes back on its own folder, and the windows hold each payment once.
    back = serve(folder, "--state", states[1], "--redis", redis.url, *flags)
    paid = np.bincount([int(number) % CARDS for number in callers.answers])
    for card, count in enumerate(paid):
        assert ask(back, f"last-{card}", card=f"c{card}", amount=1)["outputs"]["seen"] == count + 1

    # The logs are enough to fill an empty Redis, as docs/guides/operations.md has it.
    redis("FLUSHALL")
    (tmp_path / "history.jsonl").write_bytes(as_history(records(tael, states[0], *others)))
    tael("backfill", folder, tmp_path / "history.jsonl", "--redis", redis.url, *flags[:3])
    answer = ask(back, "afresh", card="c0", amount=1)
    assert answer["outputs"]["seen"] == paid[0] + 2


def test_a_replica_that_cannot_record_asks_for_nothing(serve, tmp_path):
    server = serve(
        make_folder(tmp_path / "pay", PAYMENTS), "--state", tmp_path / "state", "--agent-port=0"
    )
    for limit, status in [(1, 503), (resource.RLIM_INFINITY, 200)]:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
        assert post(server, "1", card="a", amount=1).status == status
        assert (server.agent_check() == b"0%\n") == (status == 503)
