"""A real kube-apiserver and its etcd, on loopback, for dry runs."""

import http.client
import json
import ssl
import subprocess
from contextlib import ExitStack, contextmanager

import libraries
import pytest
from decisions import Redis
from servers import PATIENCE, wait_until


@contextmanager
def api_server(folder):
    """Gives a function that asks it to create an object as a dry run, and returns its objection."""
    server = libraries.from_conda_forge("kubernetes-server", "kube-apiserver")
    etcd = libraries.from_conda_forge("etcd", "etcd")
    if not (server and etcd):
        pytest.skip("kube-apiserver is not installed, and nor is micromamba, to fetch it")
    port, store, peers = (Redis.free_port() for _ in range(3))
    store_url, peers_url = f"http://127.0.0.1:{store}", f"http://127.0.0.1:{peers}"
    subprocess.run(["openssl", "genrsa", "-out", folder / "account.key"], check=True)
    (folder / "tokens.csv").write_text("token,tester,1,system:masters\n")
    store_flags = f"""--data-dir=etcd
        --listen-client-urls={store_url} --listen-peer-urls={peers_url}
        --advertise-client-urls={store_url} --initial-advertise-peer-urls={peers_url}
        --initial-cluster=default={peers_url}"""
    server_flags = f"""--etcd-servers={store_url} --bind-address=127.0.0.1 --secure-port={port}
        --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=certs
        --token-auth-file=tokens.csv --service-cluster-ip-range=10.0.0.0/24
        --service-account-key-file=account.key --service-account-signing-key-file=account.key
        --service-account-issuer=https://localhost"""
    commands = [[etcd, *store_flags.split()], [server, *server_flags.split()]]

    def ask(method, path, body=None):
        trusted = ssl.create_default_context(cafile=folder / "certs/apiserver.crt")
        connection = http.client.HTTPSConnection(
            "127.0.0.1", port, timeout=PATIENCE, context=trusted
        )
        headers = {"Authorization": "Bearer token", "Content-Type": "application/json"}
        connection.request(method, path, body, headers)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()

    def is_ready():
        try:
            return all(
                ask("GET", path)[0] == 200 for path in ("/readyz", "/api/v1/namespaces/default")
            )
        except OSError:
            return False

    def dry_run(manifest):
        group = ("/apis/" if "/" in manifest["apiVersion"] else "/api/") + manifest["apiVersion"]
        path = f"{group}/namespaces/default/{manifest['kind'].lower()}s"
        status, body = ask(
            "POST", f"{path}?dryRun=All&fieldValidation=Strict", json.dumps(manifest)
        )
        return "" if status == 201 else body

    with ExitStack() as stack:
        log = stack.enter_context(open(folder / "servers.log", "w"))
        for command in commands:
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, stderr=log))
            stack.callback(process.kill)
        wait_until(is_ready)
        yield dry_run
