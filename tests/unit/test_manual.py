"""The YAML in the manual and the examples is valid, and each page that the code names exists."""

import re

import pytest
import yaml
from jsonschema import ValidationError, validate

from terrace.cluster.client import GROUP, VERSION
from terrace.cluster.resources.crds import definitions
from terrace.cluster.resources.intake import _check_no_secrets
from terrace.cluster.resources.tenant_manifest import split
from terrace.core.errors import Invalid
from terrace.editing.api.policy_sets import NewClusterPolicySet, NewPolicySet
from terrace.editing.api.tenants import NewTenant
from terrace.editing.api.variable_sets import NewVariableSet
from terrace.editing.api.workspaces import NewWorkspace
from terrace.policies.queries import compile_set
from tests.support.helm import CHART, helm
from tests.support.local import ROOT
from tests.support.manual import blocks_of

pytestmark = pytest.mark.exhaustive

MODELS = {"Tenant": NewTenant, "VariableSet": NewVariableSet, "Terraform": NewWorkspace}
MODELS |= {"PolicySet": NewPolicySet, "ClusterPolicySet": NewClusterPolicySet}
CRDS = {crd["spec"]["names"]["kind"]: crd["spec"] for crd in definitions()}
SOURCES = {"git", "module", "inline", "upload"}

# Files that also hold YAML which is neither a manifest nor Helm values, with what it is.
OTHER_YAML = {
    "examples/demo.yaml": "What `terrace up --demo` adds. tests/system/test_getting_started.py runs it.",
    "docs/contributing/testing.md": "A module of the differential corpus.",
}


def paths(pattern):
    return sorted(str(path.relative_to(ROOT)) for path in ROOT.glob(pattern))


def all_yaml():
    for page in ["README.md", *paths("docs/**/*.md")]:
        for block in blocks_of(page):
            if block.language in ("yaml", "yml"):
                yield pytest.param(page, block.text, id=str(block))
    for path in paths("examples/*.yaml"):
        yield pytest.param(path, (ROOT / path).read_text(), id=path)


def check_resource(kind, name, spec):
    """As the API server checks it, and then Terrace."""
    validate({"spec": spec}, CRDS[kind]["versions"][0]["schema"]["openAPIV3Schema"])
    new = MODELS[kind].parse({"name": name, "spec": split(spec)[0] if kind == "Tenant" else spec})
    if kind.endswith("PolicySet"):
        compile_set(new.spec)
    _check_no_secrets(spec)


def check_manifest(manifest):
    assert {"apiVersion", "kind", "metadata"} <= manifest.keys(), "A manifest must be whole."
    if manifest["apiVersion"].startswith(GROUP):
        assert manifest["apiVersion"] == f"{GROUP}/{VERSION}"
        assert manifest.keys() <= {"apiVersion", "kind", "metadata", "spec", "status"}
        kind, metadata = manifest["kind"], manifest["metadata"]
        assert "namespace" not in metadata or CRDS[kind]["scope"] == "Namespaced"
        check_resource(kind, metadata["name"], manifest.get("spec", {}))


def check_fragment(kind, fragment):
    assert list(fragment) == ["spec"]
    needs_source = kind == "Terraform" and not SOURCES & fragment["spec"].keys()
    check_resource(kind, "example", fragment["spec"] | ({"upload": True} if needs_source else {}))


def check_values(values):
    """Helm merges them into the defaults, checks values.schema.json, and runs the templates' own checks."""
    rendered = helm("template", CHART, "--kube-version=1.34.0", values=values)
    assert rendered.returncode == 0, rendered.stderr


def check(text, *, may_be_other=False):
    first_line, documents = text.partition("\n")[0], list(yaml.safe_load_all(text))
    if first_line == "# values.yaml":
        check_values(*documents)
    elif fragment := re.fullmatch(r"# kind: (\w+)", first_line):
        check_fragment(fragment[1], *documents)
    elif any("apiVersion" in document for document in documents):
        for document in documents:
            check_manifest(document)
    else:
        assert may_be_other, "Give it an apiVersion, or start it with `# kind: Terraform` or `# values.yaml`."


@pytest.mark.parametrize(("path", "text"), list(all_yaml()))
def test_yaml_is_valid(path, text):
    check(text, may_be_other=path in OTHER_YAML)


HEAD = f"apiVersion: {GROUP}/{VERSION}\nkind: Terraform\nmetadata: {{name: database, namespace: terrace-payments}}\n"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (HEAD + "spec: {upload: true, outputNmae: x}", "outputNmae"),
        (HEAD + "spec: {outputName: x}", "inline"),
        (HEAD + "spec: {upload: true, variables: [{key: a, value: b, sensitive: true}]}", "is sensitive"),
        (f"apiVersion: {GROUP}/{VERSION}\nkind: Tenant\nspec: {{}}", "must be whole"),
        ("# kind: Tenant\nspec: {maxConcurrentRuns: many}", "integer"),
        ("# values.yaml\ningress: {hots: terrace.example.com}", "hots"),
        ("outputName: database", "Give it an apiVersion"),
    ],
    ids=["unknown field", "no source", "secret", "no metadata", "wrong type", "unknown value", "no convention"],
)
def test_a_mistake_is_found(text, complaint):
    with pytest.raises((AssertionError, Invalid, ValidationError), match=complaint):
        check(text)


def test_each_page_that_the_code_names_exists():
    files = [path for folder in ("platform", "frontend", "helm", "scripts") for path in (ROOT / folder).rglob("*")]
    named = {
        (page, str(path.relative_to(ROOT)))
        for path in [*files, ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "Makefile"]
        if path.is_file() and path.suffix != ".pyc"
        for page in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text(errors="replace"))
    }

    assert named
    assert [(page, source) for page, source in sorted(named) if not (ROOT / page).is_file()] == []
