"""Other operators' manifests, and what `terrace import` makes of them."""

import json
from pathlib import Path

from tests.support.command import command

# One for each API version, with every field that it documents.
SAMPLES = sorted((Path(__file__).parent / "operators").glob("*.yaml"))


class Printed:
    def __init__(self, ended):
        self.text, answer = ended.out, ended.json
        self.manifests, self.report = answer["manifests"], answer["report"]
        self.specs = {item["metadata"]["name"]: item["spec"] for item in self.manifests}

    @property
    def spec(self):
        (only,) = self.specs.values()
        return only

    def fields(self, level):
        return {item["field"] for item in self.report if item["level"] == level}

    def said(self, field):
        return "\n".join(f"{item['level']}: {item['message']}" for item in self.report if item["field"] == field)

    def about(self, name, *levels):
        found = (item for item in self.report if item["resource"] == name and item["level"] in levels)
        return "\n".join(f"{item['field']}: {item['message']}" for item in found)

    def each(self, key):
        return {name: spec.get(key) for name, spec in self.specs.items()}

    @property
    def suspended(self):
        return {name for name, spec in self.specs.items() if spec.get("suspend")}


class Imported(Printed):
    def __init__(self, *documents, expect=0):
        data = b"".join(item if isinstance(item, bytes) else json.dumps(item).encode() for item in documents)
        super().__init__(command("import", "-", "--json", stdin=data, expect=expect))


def backend(kind="s3", **settings):
    lines = "".join(f"    {key} = {json.dumps(value)}\n" for key, value in settings.items())
    return f'terraform {{\n  backend "{kind}" {{\n{lines}  }}\n}}\n'


def root_module(key, more=""):
    return f'{backend(bucket="states", key=key)}resource "terraform_data" "x" {{}}\n{more}\n'


def resource(api_version, kind="Terraform", name="app", **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "shop"}, "spec": spec}


def galleybytes(backend='backend "s3" {}', **spec):
    least = {"terraformVersion": "1.5.7", "terraformModule": {"inline": "# code"}, "ignoreDelete": True}
    return resource("tf.galleybytes.com/v1beta1", backend=f"terraform {{\n{backend}\n}}\n", **least | spec)


def tofu_controller(**spec):
    least = {"sourceRef": {"kind": "GitRepository", "name": "infra"}, "interval": "1h"}
    return resource("infra.contrib.fluxcd.io/v1alpha2", **least | spec)


def flux_source(kind="GitRepository", **spec):
    return resource("source.toolkit.fluxcd.io/v1", kind, "infra", **{"url": "https://git.example.com/a.git"} | spec)
