"""A valid workspace that uses every top-level field but the other sources and `terraformVersion`."""

SECRET = {"secretKeyRef": {"name": "vault", "key": "token", "optional": True}}
TERM = {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["infra", "spare"]}]}
FULL_SPEC = {
    "description": "Holds the orders",
    "labels": {"team": "payments"},
    "git": {
        "url": "https://git.example.com/team/infra.git",
        "ref": "main",
        "path": "envs/prod",
        "commentDetails": True,
        "triggerPaths": ["a/**"],
    },
    "gitSSHKey": {
        "valueFrom": {"secret": {"secretName": "deploy", "items": [{"key": "k", "path": "id", "mode": 256}]}}
    },
    "files": [{"path": "extra.tf", "content": '\n  # <b>"é"</b>\n'}, {"path": "ca.pem", "valueFrom": SECRET}],
    "tofuVersion": "1.11",
    "workspace": "blue",
    "backend": 'backend "pg" {}\n',
    "backendConfig": [{"key": "schema_name", "value": "x"}, {"key": "conn_str", "valueFrom": SECRET}],
    "providersConfig": 'provider "random" {}',
    "variableSets": ["shared"],
    "tfvarsPaths": ["a b.tfvars", "prod.json"],
    "variablesFrom": [{"configMapRef": {"name": "sizes"}}],
    "variableFiles": [{"path": "/vault/secrets/db.tfvars"}, {"key": "scratch", "valueFrom": {"emptyDir": {}}}],
    "variables": [
        {"key": "zones", "value": '["a"]', "hcl": True, "description": "Where it runs"},
        {"key": "empty", "value": ""},
        {"key": "TOKEN", "environmentVariable": True, "valueFrom": SECRET},
        {"key": "vault", "valueFromFile": "/vault/token"},
        {"key": "vpc", "dependencyRef": {"name": "network", "key": "id"}},
        {"key": "zone", "dependencyRef": {"tenant": "other", "namespace": "far", "name": "dns", "key": "id"}},
    ],
    "identity": {
        "aws": {"roleArn": "arn:aws:iam::111122223333:role/deployer", "audience": "sts.amazonaws.com"},
        "vault": {"address": "https://vault.example.com", "role": "deployer", "planRole": "reader"},
        "tokens": [{"name": "registry", "audience": "https://registry.example.com"}],
    },
    "dependsOn": [{"name": "network", "namespace": "terrace-acme"}],
    "outputs": [{"key": "URL", "moduleOutputName": "url"}],
    "allOutputs": True,
    "shareOutputs": [{"tenants": ["other", "third"], "keys": ["url"]}, {"tenants": ["other"]}],
    "outputName": "database",
    "outputNamespace": "shop",
    "outputFormat": "json",
    "restartConsumers": True,
    "outputTargets": [
        {
            "kind": "ConfigMap",
            "name": "public",
            "keys": ["URL"],
            "labels": {"example.com/team": ""},
            "restartConsumers": True,
        }
    ],
    "approval": {"required": 2, "requiredToDestroy": 3, "allowSelf": False},
    "autoPlan": False,
    "drift": {"schedule": "30 6 * * MON-FRI"},
    "destroy": True,
    "retryLimit": 3,
    "suspend": True,
    "deletionPolicy": "destroy",
    "tasks": [
        {"for": ["preplan", "preapply"], "script": {"inline": "set -x\n./check\n"}},
        {"for": ["*"], "env": [{"name": "A", "value": " padded "}]},
    ],
    "runnerAnnotations": {"vault.hashicorp.com/agent-inject-template-db": '{{ with secret "db" }}\n{{ end }}\n'},
    "runnerLabels": {"team": "payments"},
    "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
    "envFrom": [{"secretRef": {"name": "cloud"}, "prefix": "AWS_"}],
    "runner": {
        "resources": {"limits": {"memory": "2Gi"}},
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [{"key": "infra", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0}],
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [TERM]}}},
        "volumes": [{"name": "cache", "emptyDir": {"medium": "Memory"}}],
        "volumeMounts": [{"name": "cache", "mountPath": "/cache", "readOnly": True}],
        "holdSeconds": 0,
    },
    "deleteCompletedJobs": True,
}
