"""Real Redis servers as a Cluster, or under sentinels, all on loopback."""

import shutil
import subprocess

from decisions import Redis
from servers import PATIENCE, wait_until

QUICK_SYNC = ["--repl-diskless-sync-delay", 0]


class RedisCluster:
    """Three primaries, and perhaps a standby of each."""

    def __init__(self, folder, standbys=False, program="redis-server"):
        folder.mkdir()
        self.nodes = []
        for number in range(6 if standbys else 3):
            self.add_node(folder / str(number), program)
        self.primaries, self.standbys = self.nodes[:3], self.nodes[3:]
        self.url = "redis://" + ",".join(f"127.0.0.1:{node.port}" for node in self.primaries[:2])
        for number, node in enumerate(self.primaries):
            node("CLUSTER", "ADDSLOTSRANGE", number * 16384 // 3, (number + 1) * 16384 // 3 - 1)
            node("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
        for place, node in enumerate(self.nodes):
            for other in self.nodes[:place]:
                node("CLUSTER", "MEET", "127.0.0.1", other.port, other.bus)
        for primary, standby in zip(self.primaries, self.standbys, strict=False):
            wait_until(lambda p=primary, s=standby: s("CLUSTER", "REPLICATE", p.id) == b"OK")
        for node in self.nodes:
            wait_until(lambda node=node: b"cluster_state:ok" in node("CLUSTER", "INFO"))
        for node in self.standbys:
            wait_until(lambda node=node: b"master_link_status:up" in node("INFO", "replication"))

    def add_node(self, folder, program):
        bus = Redis.free_port()
        flags = ["--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-node-timeout", 2000]
        flags += ["--cluster-replica-validity-factor", 0, *QUICK_SYNC]
        node = Redis(folder, *flags, program=program)
        node.bus, node.id = bus, node("CLUSTER", "MYID").decode()
        self.nodes.append(node)

    def move_slot(self, slot, source, target):
        """A key at a time, so that requests meet it half moved."""
        target("CLUSTER", "SETSLOT", slot, "IMPORTING", source.id)
        source("CLUSTER", "SETSLOT", slot, "MIGRATING", target.id)
        while key := source("CLUSTER", "GETKEYSINSLOT", slot, 1):
            source("MIGRATE", "127.0.0.1", target.port, key.decode(), 0, 5000)
        for node in (target, source):
            assert node("CLUSTER", "SETSLOT", slot, "NODE", target.id) == b"OK"

    def stop(self):
        for node in self.nodes:
            node.process.kill()
            node.process.wait(PATIENCE)


class RedisWithSentinel:
    """A primary, its standby, and one sentinel that calls them `state`."""

    def __init__(self, folder):
        folder.mkdir()
        self.primary = Redis(folder / "primary", *QUICK_SYNC)
        follow = ["--replicaof", "127.0.0.1", self.primary.port]
        self.standby = Redis(folder / "standby", *follow)
        wait_until(lambda: b"master_link_status:up" in self.standby("INFO", "replication"))
        self.port = Redis.free_port()
        (folder / "sentinel.conf").write_text(
            f"bind 127.0.0.1\nport {self.port}\n"
            f"sentinel monitor state 127.0.0.1 {self.primary.port} 1\n"
            "sentinel down-after-milliseconds state 1500\nsentinel failover-timeout state 3000\n"
        )
        command = [shutil.which("redis-server"), folder / "sentinel.conf", "--sentinel"]
        self.sentinel = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        ask = ["redis-cli", "-p", str(self.port), "SENTINEL", "REPLICAS", "state"]
        wait_until(lambda: b"\nok\n" in subprocess.run(ask, capture_output=True).stdout)
        # The first address has no sentinel.
        self.url = f"redis+sentinel://127.0.0.1:{Redis.free_port()},127.0.0.1:{self.port}/state"

    def stop(self):
        for process in (self.sentinel, self.primary.process, self.standby.process):
            process.kill()
            process.wait(PATIENCE)
