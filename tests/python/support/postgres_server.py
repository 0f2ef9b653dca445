"""A real PostgreSQL on a free loopback port."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg
from decisions import Redis
from servers import PATIENCE, wait_until


class Database:
    def __init__(self, server, name):
        self.server = server
        self.url = f"postgresql://tael@127.0.0.1:{server.port}/{name}"

    def __call__(self, sql, *arguments):
        with psycopg.connect(self.url, autocommit=True) as connection:
            result = connection.execute(sql, arguments or None)
            return result.fetchall() if result.description else None

    def count(self, relation):
        """0 while there is no such table yet."""
        if self("SELECT to_regclass(%s)", relation.split()[0]) == [(None,)]:
            return 0
        return self(f"SELECT count(*) FROM {relation}")[0][0]

    def dump(self):
        return subprocess.check_output([self.server.programs / "pg_dump", self.url])


class PostgresServer:
    def __enter__(self):
        installed = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
        assert installed, "install those of requirements/debian-test.txt"
        self.programs = installed[-1]
        # It refuses to run as root, and that other user cannot enter pytest's folders.
        self.user = "postgres" if os.getuid() == 0 else None
        self.folder = tempfile.mkdtemp(prefix="tael-postgres-")
        if self.user:
            shutil.chown(self.folder, self.user)
        self.port = Redis.free_port()
        self.numbers = itertools.count()
        settings = ["--auth=trust", "--username=tael", "--encoding=UTF8", "--locale=C", "--no-sync"]
        assert self.run("initdb", *settings).wait(PATIENCE) == 0
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def run(self, program, *flags):
        command = [self.programs / program, "-D", self.folder, *flags]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.Popen(command, user=self.user, cwd=self.folder, **quiet)

    def start(self):
        port = ["-h", "127.0.0.1", "-p", str(self.port)]
        self.process = self.run("postgres", *port, "-k", self.folder, "-F")
        wait_until(
            lambda: subprocess.run([self.programs / "pg_isready", "-q", *port]).returncode == 0
        )

    def stop(self):
        """As a crash would, but that it leaves no process behind."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait(PATIENCE)

    def new_database(self):
        if self.process.poll() is not None:
            self.start()
        name = f"test{next(self.numbers)}"
        Database(self, "postgres")(f"CREATE DATABASE {name}")
        return Database(self, name)
