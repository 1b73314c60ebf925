"""The labels on what Terrace puts in a cluster."""

from terrace.cluster.client import GROUP

MANAGED = {"app.kubernetes.io/managed-by": "terrace"}
TENANT_LABEL = f"{GROUP}/tenant-id"
WORKSPACE_LABEL = f"{GROUP}/workspace-id"
SET_LABEL = f"{GROUP}/variable-set-id"
POLICY_SET_LABEL = f"{GROUP}/policy-set-id"
RUN_LABEL = f"{GROUP}/run-id"
RUNNER_LABEL = f"{GROUP}/runner-id"
PLAN_ONLY_LABEL = f"{GROUP}/plan-only"
