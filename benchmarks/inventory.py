"""Searches of a large inventory and a small one. `python -m benchmarks.inventory` runs it alone, with no cluster."""

import random
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import httpx
import psycopg

from benchmarks.figures import HEADER, Ratio, in_turns, timed
from terrace.inventory.terms import terms_of
from tests.support.api import signed_in_client
from tests.support.local import LocalTerrace
from tests.support.services import POSTGRES

TENANTS, RESOURCES_EACH = 20, 100
AWS = "registry.opentofu.org/hashicorp/aws"
TYPES = ("subnet", "route_table", "iam_role", "iam_policy", "s3_bucket", "security_group", "route53_record", "instance")
NAMES = ("this", "main", "private", "public", "logs", "app", "default", "read_only")
API, PAGE = "/api/v1/inventory/resources/?limit=50&q=", "/inventory/resources/?q="
# Who asks, for what, and a text that the answer must have at both sizes.
CASES = {
    "a type that each workspace has once": ("member", f"{API}aws_vpc", "aws_vpc.main"),
    "a word in every address": ("member", f"{API}aws", "aws_vpc.main"),
    "a name that one workspace has": ("member", f"{API}service42x", "service42x"),
    "a provider that ten workspaces have": ("member", f"{API}google", "google_"),
    "a common and a rare word": ("member", f"{API}aws_vpc+service42x", "service42x"),
    "no match": ("member", f"{API}azurerm", '"results":[]'),
    "no match, of a common type and a common name": ("member", f"{API}aws_vpc.this", '"results":[]'),
    "a common type, by a member of one small tenant": ("small", f"{API}aws_vpc", "aws_vpc.main"),
    "no match, by a member of one small tenant": ("small", f"{API}google", '"results":[]'),
    "a common type, on the page": ("member", f"{PAGE}aws_vpc", "aws_vpc.main"),
    "no match, on the page": ("member", f"{PAGE}azurerm", "No resources match"),
    "a module that each workspace has": ("member", "/api/v1/inventory/modules/?limit=50&q=vpc", "vpc/aws"),
    "a module that each workspace has, with its chart": ("member", "/inventory/modules/?q=vpc", "workspaces</span>"),
}


def searches(_: object = None) -> Iterator[object]:
    with POSTGRES.running() as postgres, ExitStack() as stack:
        sides = [stack.enter_context(filled(postgres.new_database(), size)) for size in (10_000, 100)]
        for title, (person, path, wanted) in CASES.items():
            assert all(wanted in side[person].get(path).text for side in sides), title
            samples = in_turns(*(partial(timed, partial(side[person].get, path)) for side in sides), times=41)
            yield Ratio(f"The inventory at 1,000,000 resources, {title}; against 10,000", *samples, 2)


@contextmanager
def filled(database: str, workspaces: int) -> Iterator[dict[str, httpx.Client]]:
    """Gives a member of 20 tenants, which share all but two of the workspaces, and one of the tenant with those two."""
    env = {"TERRACE_DATABASE_URL": database, "TERRACE_SWEEP_SECONDS": "3600"}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        server = stack.enter_context(LocalTerrace(Path(folder), env=env))
        tenants, people = [server.api.tenant() for _ in range(TENANTS + 1)], {}
        tenants[0].workspace("original", inline="#", autoPlan=False)
        for username, own in (("member", tenants[1:]), ("small", tenants[:1])):
            password = secrets.token_hex(16)
            server.api.call("POST", "users/", {"username": username, "password": password})
            for tenant in own:
                server.api.call("POST", f"{tenant.path}members/", {"username": username, "role": "viewer"})
            token = server.api.call("POST", f"users/{username}/tokens/", {"name": "benchmark"})["token"]
            people[username] = stack.enter_context(signed_in_client(server.url, password, username))
            people[username].headers["Authorization"] = f"Bearer {token}"
        fill(POSTGRES.url(database.rpartition("/")[2]), [tenant.name for tenant in tenants], workspaces)
        yield people


def fill(database: str, tenants: list[str], workspaces: int) -> None:
    """With COPY, and without checking each reference."""
    with psycopg.connect(database, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.execute("SET session_replication_role = replica")
        copies = cursor.execute(
            f"""INSERT INTO workspaces_workspace SELECT copy.*
                FROM generate_series(0, {workspaces - 1}) n
                JOIN tenants_tenant t ON t.name = (%s::text[])[CASE WHEN n < 2 THEN 1 ELSE mod(n, {TENANTS}) + 2 END]
                JOIN workspaces_workspace w ON w.name = 'original',
                  jsonb_populate_record(w,
                    jsonb_build_object('id', gen_random_uuid(), 'tenant_id', t.id, 'name', n::text)) copy
                RETURNING name::int, id, tenant_id, (SELECT name FROM tenants_tenant WHERE id = tenant_id)""",
            [tenants],
        ).fetchall()
        sheets, terms, components = [], [], []
        for number, workspace, tenant, tenant_name in copies:
            addresses, place = addresses_of(number), f"{tenant_name} {number} 0000"
            text = "\n".join(f"{address}\t{address.split('.')[2]}\t{AWS}" for address in addresses)
            sheets.append((number, workspace, tenant, f"{place}0".encode(), text))
            terms += [(number, term) for term in terms_of(addresses)]
            for line, (kind, source) in enumerate(components_of(number)):
                row = (kind, source, version := f"1.{number % 7}.0", f"{source} {version}", "", "", False)
                components.append((workspace, tenant, f"{place}{line}".encode(), *row))
        for table, rows in {
            "sheet (id, workspace_id, tenant_id, position, text)": sheets,
            "term (sheet_id, text)": terms,
            "component (workspace_id, tenant_id, position, kind, source, version, words, commit, call, partial)": components,  # noqa: E501
        }.items():
            with cursor.copy(f"COPY inventory_{table} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        cursor.execute("VACUUM ANALYZE")


def addresses_of(number: int) -> list[str]:
    """One VPC, and 33 blocks of three instances, all in a module whose name no other workspace has."""
    cloud, module = "google" if 50 <= number < 60 else "aws", f"module.service{number}x"
    blocks = random.Random(number).sample([f"{cloud}_{kind}.{name}" for kind in TYPES for name in NAMES], 33)
    each = [f'{module}.{block}["eu-west-1{zone}"]' for block in blocks for zone in "abc"]
    assert len(each) + 1 == RESOURCES_EACH
    return [f"{module}.aws_vpc.main", *each]


def components_of(number: int) -> list[tuple[str, str]]:
    modules = ["terraform-aws-modules/vpc/aws", f"shop/service{number % 50}/aws"]
    return [("engines", "tofu"), ("providers", AWS), *(("modules", f"registry.opentofu.org/{it}") for it in modules)]


if __name__ == "__main__":
    print(HEADER)
    for figure in searches():
        print(figure, flush=True)
