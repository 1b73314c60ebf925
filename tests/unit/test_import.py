import json
import re
from functools import cache

import pytest
import yaml

from terrace_cli.importing.conversion import convert
from terrace_cli.importing.reading.fields import MISSHAPEN, UNKNOWN, join
from tests.support.command import command
from tests.support.importing import SAMPLES, Imported, flux_source, galleybytes, resource, tofu_controller

each_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
ADOPTS_ITS_OWN = 'backend "local" {}\n'


@cache
def imported(name):
    return Imported(next(path for path in SAMPLES if path.stem == name).read_bytes())


def documents_of(sample):
    return list(yaml.safe_load_all(sample.read_bytes()))


def values(holder, path):
    """Each with its path, and with the place to change it."""
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield join(path, key), holder, key
        if isinstance(holder[key], dict | list):
            yield from values(holder[key], join(path, key))


def converted(*documents):
    return convert([("file", json.dumps(documents).encode())])


def from_secret(name, key, **options):
    return {"secretKeyRef": {"name": name, "key": key, **options}}


@each_sample
def test_every_documented_field_is_carried_or_reported(sample):
    """Unless the report names it or what holds it, another value for it must give another result."""
    documents, result = documents_of(sample), imported(sample.stem)
    assert len(result.manifests) == sum(item["kind"] != "GitRepository" for item in documents)
    assert not {UNKNOWN, MISSHAPEN} & {item["message"] for item in result.report}
    before, silent = converted(*documents), []

    for document, outcome in zip(documents, before, strict=True):
        is_source = document["kind"] == "GitRepository"
        findings = [item for other in (before if is_source else [outcome]) for item in other.findings]
        named = [item.field for item in findings if item.field not in ("", "spec") and "Precedence" not in item.message]
        root = f"GitRepository/{document['metadata']['name']}.spec" if is_source else "spec"
        for path, holder, key in values(document["spec"], root):
            value = holder[key]
            if not isinstance(value, str | int | float) or any(
                re.match(rf"{re.escape(at)}($|[.[])", path) for at in named
            ):
                continue
            holder[key] = not value if isinstance(value, bool) else value + ("1" if isinstance(value, str) else 1)
            if converted(*documents) == before:
                silent.append(path)
            holder[key] = value

    assert silent == []


def as_kubectl_lists_them(sample):
    documents = documents_of(sample)
    for document in documents:
        applied = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(document)}
        document["metadata"] |= {"uid": "1", "generation": 3, "finalizers": ["a.example/b"], "annotations": applied}
        document["status"] = {"phase": "completed"}
    return {"apiVersion": "v1", "kind": "List", "metadata": {"resourceVersion": ""}, "items": documents}


@each_sample
def test_the_way_that_a_file_was_saved_changes_nothing(sample):
    text, expected = sample.read_text(), imported(sample.stem)
    forms = {
        "CRLF": text.replace("\n", "\r\n").encode(),
        "a byte-order mark": text.encode("utf-8-sig"),
        "joined files with marks": text.replace("---\n", "---\n\ufeff").encode("utf-8-sig"),
        "UTF-16, as PowerShell redirects": text.replace("\n", "\r\n").encode("utf-16"),
        "comments": re.sub("(?m)^(spec:|---)$", "# before\n\\1 # beside\n# after", text).encode(),
        "empty documents": ("---\n---\n# none\n---\n" + text.replace("---\n", "...\n---\n\n---\n") + "---\n").encode(),
        "a list": yaml.safe_dump(as_kubectl_lists_them(sample), sort_keys=False).encode(),
        "a list in JSON": json.dumps(as_kubectl_lists_them(sample), indent="\t").encode(),
    }

    for form, data in forms.items():
        result = Imported(data)
        assert (result.manifests, result.report) == (expected.manifests, expected.report), form


def test_manifests_go_to_standard_output_and_the_report_to_standard_error():
    printed = command("import", *SAMPLES)

    assert list(yaml.safe_load_all(printed.out)) == [item for path in SAMPLES for item in imported(path.stem).manifests]
    assert "  DANGER   spec.ignoreDelete: DELETING THE OLD RESOURCE DESTROYS" in printed.err
    assert "12 converted, 10 suspended by a blocker, 0 failed." in printed.err
    assert "literal-secret" not in printed.out + printed.err
    command("import", "--strict", *SAMPLES, expect=3)
    command("import", "--strict", "-", stdin=json.dumps(galleybytes()).encode())
    command("import", expect=1)


@each_sample
def test_no_result_applies_unattended_or_starts_with_a_blocker(sample):
    result = imported(sample.stem)
    blocked = {
        item["resource"].split()[1].removeprefix("shop/") for item in result.report if item["level"] == "blocker"
    }

    for name, spec in result.specs.items():
        assert (spec["approval"], spec.get("suspend", False)) == ({"required": 1}, name in blocked)


def test_a_deletion_that_destroys_is_a_danger_even_if_the_rest_fails():
    assert Imported(galleybytes()).fields("danger") == set()
    assert Imported(tofu_controller(), flux_source()).fields("danger") == set()
    assert Imported(galleybytes(ignoreDelete=None, terraformModule={}), expect=1).fields("danger") == {
        "spec.ignoreDelete"
    }
    assert Imported(tofu_controller(destroyResourcesOnDeletion=True), expect=1).fields("danger") == {
        "spec.destroyResourcesOnDeletion"
    }
    assert imported("terraform-k8s-v1alpha1").fields("danger") == {"spec"}


def test_galleybytes_settings_keep_their_meaning():
    orders, queue = imported("galleybytes-v1beta1").specs["orders"], imported("galleybytes-v1alpha1").specs["queue"]

    assert orders["git"] == {"url": "git@git.example.com:shop/infra.git", "ref": "release/2", "path": "orders"}
    assert (orders["outputName"], orders["outputs"]) == ("orders-database", [{"key": "host"}, {"key": "port"}])
    assert (orders["deletionPolicy"], orders["tfvarsPaths"]) == ("retain", ["orders/vars/orders.tfvars"])
    assert orders["env"][1] == {
        "name": "TF_VAR_db_password",
        "valueFrom": from_secret("orders-import", "TF_VAR_db_password"),
    }
    assert orders["runner"]["volumes"][0]["secret"]["defaultMode"] == 0o440
    assert orders["tasks"][-1]["script"] == {"url": "https://scripts.example.com/done.sh"}
    assert queue["runnerAnnotations"]["vault.hashicorp.com/agent-inject"] == "true"
    assert (queue["env"], queue["drift"]) == ([{"name": "TF_VAR_depth", "value": "007"}], {"schedule": "0 */2 * * *"})
    assert [task["for"] for task in queue["tasks"] if task["script"]["inline"] == "echo 10"] == [["postplan-delete"]]
    # All but some outputs cannot be asked for, and all would leak the omitted one.
    assert not {"outputs", "allOutputs"} & imported("galleybytes-v1alpha2").spec.keys()


def test_tofu_controllers_settings_keep_their_meaning():
    result = imported("tofu-controller-v1alpha2")
    network = result.specs["network"]
    variables = {item.pop("key"): item for item in map(dict, network["variables"])}

    assert network["git"] == {
        "url": "ssh://git@git.example.com/shop/infra.git",
        "ref": "main",
        "path": "stacks/network",
        "pullRequests": True,
    }
    assert (variables["region"], variables["count"]) == ({"value": "${north}"}, {"hcl": True, "value": "3"})
    assert variables["new"] == {"valueFrom": from_secret("inputs", "old", optional=True)}
    assert network["outputs"][1] == {"key": "subnets", "moduleOutputName": "subnet_ids"}
    assert (network["tfvarsPaths"], network["files"][0]["path"]) == (
        ["envs/prod.tfvars"],
        "stacks/network/extra.auto.tfvars",
    )
    assert [network[key] for key in ("workspace", "retryLimit", "deletionPolicy")] == ["prod", 3, "destroy"]
    for field in ("spec.vars", "spec.varsFrom[1]", "spec.tfVarsFiles"):
        assert "differs: Precedence" in result.said(field)
    assert "applied unattended" in result.said("spec.approvePlan")


def test_terraform_k8s_settings_keep_their_meaning():
    result = imported("terraform-k8s-v1alpha1")
    bucket = result.specs["bucket"]

    assert bucket["module"] == {"source": "app.terraform.io/acme/bucket/aws", "version": "~> 2.0"}
    assert bucket["dependsOn"] == [{"name": "site", "namespace": "shop"}]
    assert bucket["variables"][3] == {"key": "pin", "sensitive": True, "valueFrom": from_secret("bucket-import", "pin")}
    assert re.findall(r"acme/[-\w]+", result.said("spec.organization")) == ["acme/shop-bucket", "acme/site"]


@pytest.mark.parametrize(
    ("settings", "is_adopted"),
    [
        ("in_cluster_config = true", True),
        ('in_cluster_config = true\nconfig_path = "/kubeconfig"', True),
        ('in_cluster_config = false\nconfig_path = "/kubeconfig"', False),
        ('config_paths = ["/kubeconfig"]', False),
        ('host = "https://other.example.com"\ntoken = "literal-secret"\nclient_key = "literal-secret"', False),
    ],
)
def test_a_state_in_another_cluster_is_not_taken_for_one_here(settings, is_adopted):
    result = Imported(
        galleybytes(f'backend "kubernetes" {{\nsecret_suffix = "app"\nnamespace = "shop"\n{settings}\n}}')
    )

    assert (result.spec["backend"] == ADOPTS_ITS_OWN, "suspend" in result.spec) == (is_adopted, not is_adopted)
    assert "literal-secret" not in str(result.spec)


def test_the_result_looks_for_the_state_where_it_is():
    backend = 'backend "kubernetes" {{\nsecret_suffix = "app"\nnamespace = {}\n}}'.format
    options = [{"for": ["*"], "env": [{"name": "TF_WORKSPACE", "value": "prod"}]}]
    result = Imported(galleybytes(backend('"states"'), taskOptions=options))
    assert (result.spec["workspace"], 'namespace = "states"' in result.spec["backend"]) == ("prod", True)
    assert "tfstate-prod-app in states" in result.said("spec.backend")
    assert Imported(galleybytes(backend("var.namespace"))).fields("blocker") == {"spec.backend"}

    for key, blockers in [("labels", set()), ("secret_suffix", {"spec.backendConfigsFrom[0]"})]:
        settings = [{"kind": "Secret", "name": "backend", "keys": [key]}]
        result = Imported(tofu_controller(backendConfigsFrom=settings), flux_source())
        assert (result.spec["backend"], "backendConfig" in result.spec) == (ADOPTS_ITS_OWN, False)
        assert result.fields("blocker") == blockers
    assert "backend" not in Imported(tofu_controller(backendConfig={"disable": True}), flux_source()).spec


@pytest.mark.parametrize(
    ("ref", "git"),
    [
        (None, {"ref": "master", "pullRequests": True}),
        ({"branch": "live"}, {"ref": "live", "pullRequests": True}),
        ({"branch": "live", "tag": "v1"}, {"ref": "refs/tags/v1"}),
        ({"name": "refs/tags/v1"}, {"ref": "refs/tags/v1"}),
        ({"branch": "live", "commit": "a" * 40}, {"ref": "a" * 40}),
        ({"semver": "1.x"}, {"ref": "refs/tags/v1.2.3"}),
    ],
)
def test_pull_requests_are_planned_only_into_a_branch(ref, git):
    source = flux_source(ref=ref) | {"status": {"artifact": {"revision": f"v1.2.3@sha1:{'b' * 40}"}}}

    result = Imported(tofu_controller(branchPlanner={}), source)

    assert result.spec["git"] == {"url": source["spec"]["url"], **git}
    assert ("reportToken" if "pullRequests" in git else "no branch") in result.said("spec.branchPlanner")


@pytest.mark.parametrize(
    ("interval", "schedule"),
    [("10s", "* * * * *"), ("7m", "*/6 * * * *"), ("2h0m0s", "0 */2 * * *"), ("9000h", "0 0 1 * *"), ("soon", None)],
)
def test_an_interval_becomes_the_nearest_drift_schedule(interval, schedule):
    result = Imported(tofu_controller(interval=interval), flux_source())

    assert result.spec.get("drift", {}).get("schedule") == schedule
    assert (schedule or "no duration") in result.said("spec.interval")


def test_yaml_is_read_as_kubernetes_reads_it():
    manifest = b"""
apiVersion: infra.contrib.fluxcd.io/v1alpha2
kind: Terraform
metadata: {name: app, labels: {release: 1.10}}
spec:
  sourceRef: {kind: Bucket, name: code}
  vars:
    - &first {name: country, value: no}
    - {<<: *first, name: again}
    - {name: day, value: 2024-01-02}
    - {name: twice, value: a, value: b}
"""
    result = Imported(manifest)

    assert [item["value"] for item in result.spec["variables"]] == ["false", "false", "2024-01-02", "b"]
    assert result.manifests[0]["metadata"]["labels"] == {"release": "1.10"}
    assert {"spec.vars[0].value", "spec.vars[3].value", "metadata.labels.release"} < result.fields("differs")


def test_what_is_unknown_misshapen_or_refused_is_reported():
    pod = {"volumes": [{"name": "node", "hostPath": {"path": "/"}}], "env": "A=1", "colour\x1b[2J": False}
    old = tofu_controller(runnerPodTemplate={"spec": pod}, destroy="yes")
    old["metadata"] |= {"labels": {"kustomize.toolkit.fluxcd.io/name": "a"}, "ownerReferences": [{"name": "a"}]}
    others = [resource("v1", "Secret", token="literal-secret"), flux_source()]

    result, printed = Imported(old, *others), command("import", "-", stdin=json.dumps([old, *others]).encode())

    at = "spec.runnerPodTemplate.spec"
    assert result.fields("blocker") == {f"{at}.volumes[0]", f"{at}.env", "spec.destroy"}
    assert result.fields("dropped") >= {"", f"{at}.colour\x1b[2J", "metadata.ownerReferences"}
    assert result.manifests[0]["metadata"] == {"name": "app", "namespace": "shop"}
    assert ("colour\\x1b[2J" in printed.err, "literal-secret" in printed.out + printed.err) == (True, False)


def test_kuptans_manifests_stay_as_they_are_and_the_branch_planners_copies_are_left_out():
    spec = {"terraformVersion": "1.5.7", "module": {"source": "a/b/c"}, "variables": [{"key": "a", "value": "1"}]}
    copy = tofu_controller() | {
        "metadata": {"name": "app-pr-1", "labels": {"infra.weave.works/branch-planner": "true"}}
    }
    kuptans = resource("run.terraform-operator.io/v1alpha1", **spec)

    assert Imported(kuptans, kuptans, copy, kuptans | {"kind": "Tenant"}).manifests == [kuptans]


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("a: [literal-secret]]", "line 3: this is not valid YAML"),
        ("name: {{ .Values.name }}", "render it first"),
        ("a: *nothing", "no anchor"),
        ("a: \x07", "control character"),
        ("just text", "needs an apiVersion and a kind"),
        pytest.param(ALIASES, "aliases repeat more than", id="aliases"),
        pytest.param("a: " + "[" * 3000 + "]" * 3000, "nest", id="deep"),
        (resource("tf.galleybytes.com/v9"), "must be one of"),
        (galleybytes() | {"kind": "terraform"}, "must be Terraform"),
        (galleybytes() | {"metadata": {}}, "is required"),
        (galleybytes() | {"metadata": {"name": "b"}, "spec": []}, "must be an object"),
        (galleybytes(terraformVersion="1.6.0"), "is also that of"),
        (galleybytes(terraformModule={"source": "s3::bucket"}), "must be a git address"),
        (galleybytes(terraformModule={"source": "https://[git/a.git"}), "does not take it"),
        (tofu_controller(), "kubectl get gitrepository infra -n shop -o yaml"),
    ],
)
def test_a_bad_document_is_named_and_hides_no_other(bad, cause):
    text = bad if isinstance(bad, str) else json.dumps(bad)

    result = Imported(galleybytes(), f"\n---\n{text}".encode(), expect=1)

    (error,) = (item["message"] for item in result.report if item["level"] == "error")
    assert (cause in error, "literal-secret" in error, list(result.specs)) == (True, False, ["app"]), error


def test_a_file_that_gives_nothing_is_an_error(tmp_path):
    assert "cannot be read: No such file" in command("import", tmp_path / "missing", expect=1).err
    assert "holds no workspace" in command("import", "-", stdin=b"# nothing\n---\n", expect=1).err
    assert "half of a character" in Imported(galleybytes(serviceAccount="\ud800"), expect=1).said("")
    assert "line 2: this is not UTF-8" in command("import", "-", stdin=b"a: 1\nb: \xe9t\xe9", expect=1).err


@pytest.mark.slow
@pytest.mark.parametrize("odd", ["https://[\x00", 7, [[1]], {"a": {"b": 1}}], ids=["text", "number", "list", "map"])
@each_sample
def test_no_value_of_the_wrong_kind_crashes_it(sample, odd):
    documents = documents_of(sample)
    sources = [item for item in documents if item["kind"] == "GitRepository"]

    for document in documents:
        given = documents if document in sources else [document, *sources]
        for path, holder, key in values(document, ""):
            value, holder[key] = holder[key], odd
            assert any(outcome.manifest or outcome.findings for outcome in converted(*given)), path
            holder[key] = value


@pytest.mark.parametrize(("user", "kept"), [("acme@", "acme@"), ("ghp_abc@", ""), ("acme:abc@", "")])
def test_an_address_keeps_a_user_that_is_no_secret(user, kept):
    result = Imported(tofu_controller(), flux_source(url=f"https://{user}dev.azure.com/acme/shop/_git/infra"))

    assert result.spec["git"]["url"] == f"https://{kept}dev.azure.com/acme/shop/_git/infra"
