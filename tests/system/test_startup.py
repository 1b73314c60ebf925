"""The server's processes, started as the chart starts them."""

import os
import signal
import subprocess
import sys
from urllib.parse import quote

import psycopg
import pytest
import trustme
from redis import Redis as RedisClient

from terrace_cli import programs
from tests.support.services import Redis
from tests.support.tiers import further
from tests.support.waiting import eventually, free_port, listens

KEY, OTHER_KEY = "a" * 32, "b" * 32
PREPARE = ["-m", "terrace", "shell", "-v0", "-c", "from terrace.operations.startup import prepare; prepare()"]
MANY_CHUNKS = """
from terrace.blobs.models import Blob, Chunk
blob = Blob.objects.create(chunk_count=6000)
Chunk.objects.bulk_create(Chunk(blob=blob, index=n, data=b"%d," % n) for n in range(6000))
"""
READ_CHUNKS = "print([int(chunk.data[:-1]) for chunk in Chunk.objects.order_by('index')] == list(range(6000)))"


@pytest.fixture
def start(postgres):
    database = postgres.new_database()

    def start(*arguments, **settings):
        settings = {
            "SECRET_KEY": "s" * 50,
            "ENCRYPTION_KEYS": KEY,
            "ADMIN_PASSWORD": "a-first-password",
            "DATABASE_URL": database,
            "REDIS_URL": "redis+socket:///dev/null",
            **settings,
        }
        env = {
            **os.environ,
            **{name if "SSL" in name else f"TERRACE_{name}": value for name, value in settings.items()},
        }
        env["DJANGO_SETTINGS_MODULE"] = "terrace.config.settings"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen([sys.executable, *arguments], env=env, text=True, **pipes)

    start.database = database
    return start


def said(process, code=0):
    try:
        printed = process.communicate(timeout=120)[0]
    finally:
        process.kill()
    assert process.returncode == code, printed
    assert "Traceback" not in printed
    return printed


@pytest.mark.slow
def test_replicas_that_start_together_migrate_once(start):
    replicas = [start(*PREPARE) for _ in range(4)]

    assert sum("Applying" in said(replica) for replica in replicas) == 1
    with psycopg.connect(start.database) as connection:
        assert connection.execute("SELECT username FROM accounts_user").fetchall() == [("admin",)]


@pytest.mark.slow
def test_a_migration_gives_way_to_a_busy_table(start):
    said(start(*PREPARE))
    said(start("-m", "terrace", "migrate", "workspaces", "0020"))
    with psycopg.connect(start.database) as reader:
        reader.execute("SELECT * FROM workspaces_workspace")
        replica = start(*PREPARE)
        assert any("will try again" in line for line in replica.stdout)

    said(replica)
    said(start("-m", "terrace", "migrate", "--check"))


@pytest.mark.parametrize("process", ["terrace.config.web", further("terrace.config.worker")])
def test_without_its_keys_or_with_the_wrong_one_it_refuses_and_says_why(start, process):
    said(start(*PREPARE))

    for settings, cause in [
        ({"SECRET_KEY": ""}, "TERRACE_SECRET_KEY is not set"),
        ({"ENCRYPTION_KEYS": ""}, "TERRACE_ENCRYPTION_KEYS is not set"),
        ({"ENCRYPTION_KEYS": "short"}, "at least 32 characters"),
        ({"ENCRYPTION_KEYS": OTHER_KEY}, "the database is encrypted with the key of id"),
    ]:
        assert cause in said(start("-m", process, **settings), code=1)


def test_a_killed_rotation_is_resumed(start):
    said(start(*PREPARE))
    said(start("-m", "terrace", "shell", "-c", MANY_CHUNKS))
    both = {"ENCRYPTION_KEYS": f"{OTHER_KEY},{KEY}\n"}
    with psycopg.connect(start.database) as writer:
        writer.execute("SELECT 1 FROM blobs_chunk WHERE index = 700 FOR UPDATE")
        rotation = start("-m", "terrace", "rotate_key", **both)
        assert "500 values so far" in rotation.stdout.readline()
        rotation.kill()
        said(rotation, code=-signal.SIGKILL)
    assert "Put that key back" in said(start(*PREPARE, ENCRYPTION_KEYS=OTHER_KEY), code=1)

    assert 5000 < int(said(start("-m", "terrace", "rotate_key", **both)).partition("Encrypted ")[2].split()[0]) <= 5500

    said(start(*PREPARE, ENCRYPTION_KEYS=OTHER_KEY))
    assert said(start("-m", "terrace", "shell", "-v0", "-c", READ_CHUNKS, ENCRYPTION_KEYS=OTHER_KEY)) == "True\n"


@pytest.mark.slow
def test_redis_over_tls_needs_a_trusted_certificate(start, tmp_path):
    ca, port, password = trustme.CA(), free_port(), "odd:/@#? %41"
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    tls = ["--tls-port", str(port), "--tls-cert-file", "server.pem", "--tls-key-file", "server.pem"]
    argv = [programs.obtain(programs.REDIS), "--bind", "127.0.0.1", "--port", "0", *tls, "--tls-auth-clients", "no"]
    code = "from terrace.core.queue import *; send(Task.RESYNC_RUNS); notify_waiters('x')"
    send, url = ["-m", "terrace", "shell", "-v0", "-c", code], f"rediss://127.0.0.1:{port}/0"
    trusting = {"SSL_CERT_FILE": str(tmp_path / "ca.pem")}
    with subprocess.Popen([*argv, "--requirepass", password], cwd=tmp_path, stdout=subprocess.DEVNULL) as redis:
        try:
            eventually(lambda: listens(port))
            assert said(start(*send, REDIS_URL=url, REDIS_PASSWORD=password)).count("CERTIFICATE_VERIFY_FAILED") == 2
            assert said(start(*send, REDIS_URL=url, REDIS_PASSWORD=password, **trusting)) == ""
            assert said(start(*send, REDIS_URL=url.replace("//", f"//:{quote(password, safe='')}@"), **trusting)) == ""
        finally:
            redis.terminate()


@pytest.mark.slow
def test_every_process_refuses_redis_in_cluster_mode(start, tmp_path):
    def refuses(arguments, url):
        return "Redis is in cluster mode" in said(start(*arguments, REDIS_URL=url, EXECUTOR="local"), code=1)

    redis = Redis("--cluster-enabled", "yes", "--cluster-port", str(free_port()), "--dir", tmp_path)
    with redis.running(), RedisClient(port=redis.port, host="127.0.0.1") as client:
        # A cluster answers in three ways: while it has no slots, once it has, and for a database other than 0.
        assert refuses(["-m", "terrace.config.controller"], redis.url)
        client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        assert refuses(["-m", "terrace.config.worker"], redis.url)
        assert refuses(["-m", "terrace.config.web", "--fd", "0"], redis.url.replace("/0", "/1"))
