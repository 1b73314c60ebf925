import gc
import os

import pytest

pytest.register_assert_rewrite(
    "tests.support.api",
    "tests.support.first_start",
    "tests.support.helm",
    "tests.support.kubernetes",
    "tests.support.local",
    "tests.support.manifests",
    "tests.support.manual",
    "tests.support.precedence",
    "tests.support.receivers",
)

from tests.support.local import LocalTerrace  # noqa: E402
from tests.support.modules import Repository  # noqa: E402
from tests.support.services import POSTGRES, REDIS_SERVICE  # noqa: E402
from tests.support.waiting import free_port  # noqa: E402

# At Python's default of 700 allocations, the collector runs many times in each test that uses Django.
gc.set_threshold(50_000)

TIERS = ["unit", "integration", "system", "browser", "cluster"]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """The quickest tier first. The `fragile` server resyncs often until the session ends, so its files come last."""
    late = {item.path for item in items if "fragile" in item.fixturenames}
    tests = config.rootpath / "tests"
    items.sort(key=lambda item: (item.path in late, TIERS.index(item.path.relative_to(tests).parts[0])))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI allows no skip: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def postgres():
    with POSTGRES.running() as server:
        yield server


@pytest.fixture(scope="session")
def django_db_modify_db_settings(postgres):
    """pytest-django asks for this before it makes the test database."""
    with REDIS_SERVICE.running():
        yield


@pytest.fixture(scope="session")
def terrace(tmp_path_factory):
    """One `terrace up` on SQLite. Each test makes a tenant of its own in it."""
    with LocalTerrace(tmp_path_factory.mktemp("terrace")) as server:
        yield server
    assert "Traceback" not in server.logs


@pytest.fixture(scope="session")
def terrace_on_postgres(tmp_path_factory, postgres):
    with LocalTerrace(
        tmp_path_factory.mktemp("terrace"), env={"TERRACE_DATABASE_URL": postgres.new_database()}
    ) as server:
        yield server
    assert "Traceback" not in server.logs


@pytest.fixture(scope="session")
def secure(tmp_path_factory):
    """For the stock CLI, which needs HTTPS."""
    port, sources = free_port(), {f"TERRACE_{engine}_SOURCES": "conda-forge" for engine in ("TERRAFORM", "TOFU")}
    with LocalTerrace(tmp_path_factory.mktemp("secure"), "--https-port", str(port), env=sources) as server:
        server.host, server.ca_file = f"127.0.0.1:{port}", server.data / "ca.pem"
        yield server
    assert "Traceback" not in server.logs


@pytest.fixture(params=["terrace", "terrace_on_postgres"], ids=["sqlite", "postgres"])
def either_database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "repository")
