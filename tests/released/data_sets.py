"""Makes a data set with a release: `python -m tests.released.data_sets CHECKOUT NAME`. The keys in it guard nothing."""

import gzip
import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import psutil
import psycopg

from tests.support.api import UNATTENDED, Run, Tenant
from tests.support.local import LocalTerrace
from tests.support.modules import GREETING, Repository, running, waiting_for
from tests.support.services import POSTGRES
from tests.support.waiting import eventually

FOLDER = Path(__file__).parent
SECRET = {"key": "name", "value": "kept-secret", "sensitive": True}


def fill(server, folder):
    api = server.api
    api.call("POST", "tenants/", {"name": "shop", "spec": {"approval": UNATTENDED}})
    shop = Tenant(api, "shop")
    shop.variable_set("common", variables=[{**SECRET, "key": "shared"}])
    shop.credential("git", host="git.test", token="kept-token")

    def applied(name, **spec):
        workspace = shop.workspace(name, **{"inline": GREETING, **spec})
        workspace.run.reaches("applied")
        return workspace

    current = applied("current", variables=[SECRET], variableSets=["common"])
    current.run.do("comments", text="A comment")
    current.queue(planOnly=True).reaches("planned")
    current.queue(planOnly=True, variables=[{"key": "name", "value": "other"}]).reaches("planned")
    Run(api, api.call("POST", f"{current.path}drift/check/")["id"]).reaches("planned")
    current.queue(targets=["terraform_data.greeting"]).reaches("no_changes")
    applied("destroyed").queue(destroy=True).reaches("applied")
    applied("behind").patch(autoPlan=False, inline=f"{GREETING}# changed")
    applied("overridden", variables=[SECRET]).queue(variables=[{"key": "name", "value": "other"}]).reaches("applied")
    shop.workspace("failed", inline=running("false")).run.reaches("failed")
    waiting = shop.workspace("waiting", inline=GREETING, approval={"required": 1}, runner={"holdSeconds": 0})
    waiting.run.reaches("needs_approval")
    waiting.run.do("reject", comment="No")
    waiting.queue().reaches("needs_approval")
    answers = answers_of(server)

    # An apply takes this tenant's one place, so a path check is still queued when the power fails.
    api.call("POST", "tenants/", {"name": "busy", "spec": {"approval": UNATTENDED, "maxConcurrentRuns": 1}})
    busy, repository = Tenant(api, "busy"), Repository(folder / "repository")
    repository.commit({"main.tf": GREETING})
    busy.workspace("pushed", git={"url": repository.url}).run.reaches("applied")
    busy.workspace("applying", inline=waiting_for(folder / "gate")).run.logs("at-the-gate")
    repository.commit({"main.tf": f"{GREETING}# pushed"})
    eventually(lambda: server.manage("shell", "-v0", "-c", "print(Run.objects.filter(number__lte=0).count())") == "1")
    return answers


def answers_of(server):
    """Everything that the API says about the tenant `shop`, by path."""
    api, shop = server.api, "tenants/shop/"
    paths = [shop, f"{shop}variable-sets/", f"{shop}credentials/", f"{shop}members/"]
    for workspace in api.get(f"{shop}workspaces/")["results"]:
        home = f"{shop}workspaces/{workspace['name']}/"
        paths += [
            home,
            f"{home}outputs/?reveal=true",
            f"{home}state-versions/",
            f"{home}runs/",
            f"{home}runs/?driftChecks=true",
        ]
        paths += [f"{home}state-versions/{it['id']}/download/" for it in api.get(f"{home}state-versions/")["results"]]
        for run in (*api.get(f"{home}runs/")["results"], *api.get(f"{home}runs/?driftChecks=true")["results"]):
            parts = ("plan", "log", "variables", "evidence", "approvals", "steps", "progress", "comments")
            paths += [f"runs/{run['id']}/{part}/" for part in parts]
    texts = {path: api.http.get(path).raise_for_status().text.replace(server.url, "") for path in paths}
    return {path: text if path.endswith("/log/") else json.loads(text) for path, text in texts.items()}


def make(checkout, target, database_url):
    with tempfile.TemporaryDirectory() as scratch:
        env = {"PYTHONPATH": f"{checkout}/platform", "TERRACE_GIT_POLL_SECONDS": "1", "TERRACE_SWEEP_SECONDS": "2"}
        server = LocalTerrace(
            Path(scratch), env=env | ({"TERRACE_DATABASE_URL": database_url} if database_url else {}), migrated=False
        )
        with server:
            answers = fill(server, Path(scratch))
            for process in (psutil.Process(server.process.pid), *server.descendants()):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        target.mkdir(parents=True)
        for name in ("keys.json", "admin-token"):
            shutil.copy(server.data / name, target)
        (target / "answers.json.gz").write_bytes(gzip.compress(json.dumps(answers).encode()))
        if database_url:
            with psycopg.connect(database_url) as connection:
                # The test loads the dump to stand for the same database, not for a restored one.
                connection.execute("DELETE FROM runs_whereabouts")
            dump = subprocess.check_output([POSTGRES.program("pg_dump"), "--no-owner", database_url])
        else:
            with closing(sqlite3.connect(server.data / "terrace.sqlite3")) as connection:
                dump = "\n".join(connection.iterdump()).encode()
        (target / "dump.sql.gz").write_bytes(gzip.compress(dump))


def load(source, server, database_url, further_sql=""):
    """Into a server that has not started. Returns the release's answers."""
    server.data.mkdir()
    for name in ("keys.json", "admin-token"):
        shutil.copy(source / name, server.data)
    # The token would otherwise expire as the data set ages.
    sql = f"{gzip.decompress((source / 'dump.sql.gz').read_bytes()).decode()}\n"
    sql += f"UPDATE {'public.' if database_url else ''}accounts_token SET expires_at = '2200-01-01 00:00:00';"
    sql += f"{'SET search_path = public;' if database_url else ''}{further_sql}"
    if database_url:
        psql = [POSTGRES.program("psql"), "--quiet", "--set=ON_ERROR_STOP=1", database_url]
        subprocess.run(psql, input=sql.encode(), check=True, stdout=subprocess.DEVNULL)
    else:
        with closing(sqlite3.connect(server.data / "terrace.sqlite3")) as connection:
            connection.executescript(sql)
    return json.loads(gzip.decompress((source / "answers.json.gz").read_bytes()))


if __name__ == "__main__":
    make(sys.argv[1], FOLDER / sys.argv[2] / "sqlite", "")
    with POSTGRES.running() as postgres:
        make(sys.argv[1], FOLDER / sys.argv[2] / "postgres", postgres.new_database())
