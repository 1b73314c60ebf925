"""A large fleet, made in SQL from copies of one workspace that really ran."""

import os
import time

from benchmarks.runs import whole_run
from benchmarks.stage import Stage
from tests.support.waiting import eventually

TENANTS, RUNS_EACH = 20, 5
COPY = "copy-"
# Below 1, the large fleets and the long waits shrink, to try a benchmark out.
SCALE = float(os.environ.get("TERRACE_TEST_SCALE", "1"))
SEND_TASKS = """
from terrace.core.queue import Task, send
from terrace.workspaces.models import Workspace
for pk in Workspace.objects.filter(resource_seen="").values_list("pk", flat=True):
    send(Task.RECONCILE_WORKSPACE, pk)
"""


class Fleet:
    def __init__(self, stage: Stage) -> None:
        self.stage, self.size = stage, 0
        self.tenants = [stage.tenant() for _ in range(TENANTS)]
        whole_run(stage, self.tenants[0])
        self._original = self.tenants[0].read("workspaces/")["results"][0]["name"]

    def grow(self, size: int) -> None:
        """Each has outputs and applied runs, one a day."""
        names = ", ".join(f"'{tenant.name}'" for tenant in self.tenants)
        self.stage.sql(f"""
            CREATE TEMP TABLE fresh AS
              SELECT gen_random_uuid() AS id, n, t.id AS tenant_id, t.name AS tenant, w.id AS original
              FROM generate_series({self.size}, {size - 1}) n
              JOIN tenants_tenant t ON t.name = (ARRAY[{names}])[n % {TENANTS} + 1]
              JOIN workspaces_workspace w ON w.name = '{self._original}';
            INSERT INTO workspaces_workspace SELECT copy.*
              FROM fresh f JOIN workspaces_workspace w ON w.id = f.original,
                jsonb_populate_record(w, jsonb_build_object('id', f.id, 'tenant_id', f.tenant_id,
                  'name', '{COPY}' || n, 'namespace', 'terrace-' || f.tenant,
                  'resource_seen', '', 'unsettled_at', now())) copy;
            INSERT INTO outputs_outputset SELECT copy.*
              FROM fresh f JOIN outputs_outputset o ON o.workspace_id = f.original,
                jsonb_populate_record(o, jsonb_build_object('workspace_id', f.id)) copy;
            INSERT INTO runs_run SELECT copy.*
              FROM fresh f JOIN runs_run r ON r.workspace_id = f.original, generate_series(1, {RUNS_EACH}) k,
                jsonb_populate_record(r, jsonb_build_object(
                  'id', md5(f.id::text || k)::uuid, 'workspace_id', f.id, 'number', k,
                  'changes_id', NULL, 'bundle_id', NULL, 'plan_json_id', NULL,
                  'created_at', now() - ({RUNS_EACH} - k) * interval '1 day' - n * interval '1 s')) copy;
            VACUUM ANALYZE;
        """)
        self.size = size

    def place(self) -> None:
        """Until each has its custom resource and its Secret. The resync alone would do that at its bounded rate."""
        self.stage.release.manage("shell", "--no-imports", "-c", SEND_TASKS)
        unsettled = "SELECT count(*) FROM workspaces_workspace WHERE unsettled_at IS NOT NULL"
        eventually(lambda: time.sleep(10) or not int(self.stage.sql(unsettled)), seconds=600 + self.size)
        placed = f"SELECT count(*) FROM cluster_placed WHERE name LIKE '{COPY}%' AND uid != ''"
        assert int(self.stage.sql(placed)) == 2 * self.size
        self.stage.sql("VACUUM ANALYZE")

    def leave_waiting(self, count: int, status: str = "needs_approval") -> None:
        """The last run of the first so many. Each has a key of its own, so that the inbox is full."""
        chosen = (
            f"SELECT id FROM workspaces_workspace WHERE name IN (SELECT '{COPY}' || generate_series(0, {count - 1}))"
        )
        self.stage.sql(f"""
            UPDATE runs_run SET status = '{status}', finished_at = NULL, applier_id = NULL, changes_key = md5(id::text)
              WHERE number = {RUNS_EACH} AND workspace_id IN ({chosen});
            UPDATE workspaces_workspace SET run_status = 'WaitingForApproval' WHERE id IN ({chosen});
            VACUUM ANALYZE;
        """)

    def remove(self) -> None:
        """Only while no worker has seen them."""
        copies = f"SELECT id FROM workspaces_workspace WHERE name LIKE '{COPY}%'"
        self.stage.sql(f"""
            -- Nothing else refers to them, and checking that for each row would take minutes.
            SET session_replication_role = replica;
            DELETE FROM runs_runner WHERE run_id IN (SELECT id FROM runs_run WHERE workspace_id IN ({copies}));
            DELETE FROM runs_run WHERE workspace_id IN ({copies});
            DELETE FROM outputs_outputset WHERE workspace_id IN ({copies});
            DELETE FROM workspaces_workspace WHERE id IN ({copies});
            VACUUM FULL ANALYZE;
        """)
        for tenant in self.tenants:
            tenant.discard()
