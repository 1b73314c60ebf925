"""Private modules, through the API and the registry protocol. tests/system/test_modules.py has the real engines."""

import gzip
import io
import logging
import tarfile
import time
import zipfile
from datetime import timedelta

import pytest
from django.test import Client

from terrace.audit.models import Event
from terrace.audit.sentences import sentence_of
from terrace.blobs.models import Blob
from terrace.config.logs import logging_config
from terrace.core.errors import Forbidden, NotFound
from terrace.core.http import signed_urls
from terrace.registry import archives
from terrace.registry.models import ModuleVersion
from terrace.registry.public import usable_module
from terrace.tenants.models import Tenant
from tests.support.registry import CODE, FILES, NETWORK, link, packed, unpacked

MODULE = "tenants/acme/modules/network/aws/"
PROTOCOL = "/api/registry/v1/modules/acme/network/aws/"
CHANGED = packed(FILES | {"more.tf": ""})


def publish(cast, version="1.0.0", archive=NETWORK, expect=201):
    return cast.editor("PUT", f"{MODULE}{version}/", archive, expect)


def ask(person, path):
    return Client().get(path, headers={"Authorization": f"Bearer {person.secret}"})


def served():
    return unpacked(ModuleVersion.objects.get().blob.read())


def test_a_version_never_changes_even_after_it_is_deleted(cast):
    first = publish(cast)

    assert publish(cast, archive=packed(dict(reversed(FILES.items())), mtime=99), expect=200) == first
    assert "never changes" in publish(cast, archive=CHANGED, expect=409)["detail"]
    assert "same version" in publish(cast, "1.0.0+again", CHANGED, 409)["detail"]
    cast.editor("PUT", "tenants/acme/modules/Network/AWS/1.0.0/", CHANGED, 409)
    assert (Blob.objects.count(), served()) == (1, FILES)
    for place in (f"{MODULE}1.0.0/", MODULE):
        cast.admin("PATCH", MODULE, {"sharedWith": "*"})
        cast.admin("DELETE", place)
        cast.admin("GET", MODULE, expect=404)
        assert "was once published" in publish(cast, archive=CHANGED, expect=409)["detail"]
        assert not Blob.objects.exists()
        publish(cast)
        assert cast.admin("GET", MODULE)["sharedWith"] == []
    assert [sentence_of(event) for event in Event.objects.filter(action__startswith="module.").order_by("id")[:4]] == [
        "editor published version 1.0.0 of the module network/aws.",
        "admin changed who may use the module network/aws.",
        "admin deleted version 1.0.0 of the module network/aws.",
        "admin deleted the module network/aws.",
    ]


def test_versions_are_semantic_and_sorted_as_such(cast):
    newest_first = ["2.0.0-rc.10", "2.0.0-rc.9", "2.0.0-1", "1.10.0+build-5", "1.10.0-rc", "1.9.0"]
    for version in sorted(newest_first):
        publish(cast, version)
    for version in ("v1.0.0", "1.0", "01.0.0", "1.0.0-01", "latest", "1.0.0-", f"{10**19}.0.0"):
        assert "semantic version" in publish(cast, version, expect=400)["detail"]
    cast.editor("PUT", "tenants/acme/modules/net.work/aws/1.0.0/", NETWORK, 400)
    cast.editor("PUT", "tenants/acme/modules/network/a-ws/1.0.0/", NETWORK, 400)

    module = cast.viewer("GET", MODULE)
    assert (module["versions"], module["latest"]) == (newest_first, "1.10.0+build-5")
    listed = ask(cast.viewer, f"{PROTOCOL.replace('network', 'Network')}versions").json()
    assert [each["version"] for each in listed["modules"][0]["versions"]] == newest_first


def test_a_module_is_known_only_where_it_is_shared(cast):
    other = Tenant.objects.get(name="other")
    paths = [f"/api/v1/{MODULE}", f"/api/v1/{MODULE}1.0.0/", f"{PROTOCOL}versions", f"{PROTOCOL}1.0.0/download"]

    def answers():
        return [(answer.status_code, answer.content) for answer in (ask(cast.outsider, path) for path in paths)]

    before = answers()
    publish(cast)
    cast.editor("PUT", "tenants/acme/modules/private/aws/1.0.0/", NETWORK)
    for globs in ([], "oth", ["another", "team-*"], None):
        cast.admin("PATCH", MODULE, {"sharedWith": globs})
        assert (answers(), cast.outsider("GET", "modules/")["results"]) == (before, [])
        with pytest.raises(NotFound):
            usable_module(other, "acme", "network", "aws")
    assert usable_module(cast.tenant, "acme", "network", "aws").latest.version == "1.0.0"

    cast.admin("PATCH", MODULE, {"sharedWith": ["hidden", "oth*"]})
    assert [status for status, _ in answers()] == [200, 200, 200, 204]
    assert not any(word in content for _, content in answers() for word in (b"hidden", b"oth*", b"editor"))
    assert [(it["name"], it["sharedWith"]) for it in cast.outsider("GET", "modules/")["results"]] == [("network", None)]
    assert unpacked(usable_module(other, "acme", "network", "aws").find_version("1.0.0").blob.read()) == FILES
    cast.outsider("PATCH", MODULE, {"sharedWith": "*"}, 403)
    cast.outsider("DELETE", f"{MODULE}1.0.0/", expect=403)
    cast.outsider("PUT", f"{MODULE}2.0.0/", NETWORK, 404)
    first = cast.viewer("GET", "modules/?limit=1")
    assert ask(cast.viewer, first["next"]).json()["results"][0]["name"] == "private"


def test_a_signed_address_opens_one_version_for_a_while(cast, monkeypatch):
    size = publish(cast)["size"]
    publish(cast, "2.0.0", CHANGED)
    one, two = (ask(cast.viewer, f"{PROTOCOL}{it}/download")["X-Terraform-Get"] for it in ("1.0.0", "2.0.0"))
    (path, signature), now = one.split("?signature="), time.time()
    _, expiry, mac = signature.split(".")

    assert [(it.status_code, it["Content-Length"]) for it in (Client().head(one), Client().get(one))] == 2 * [
        (200, str(size))
    ]
    for wrong in (two.split("=")[1], f"sig.{int(expiry) + 1}.{mac}", signature[:-1], "é", ""):
        assert Client().get(path, {"signature": wrong}).status_code == 403
    with pytest.raises(Forbidden):
        signed_urls.check_signature("log", ModuleVersion.objects.get(version="1.0.0").pk, signature)
    cast.admin("DELETE", f"{MODULE}2.0.0/")
    assert (Client().get(two).status_code, cast.viewer("GET", MODULE)["versions"]) == (404, ["1.0.0"])
    monkeypatch.setattr(time, "time", lambda: now + 301)
    assert Client().get(one).status_code == 403


@pytest.mark.parametrize("style", ["json", "text"])
def test_no_signature_reaches_the_log(style):
    signature = signed_urls.sign("log", 1, timedelta(minutes=1))
    options = logging_config("INFO", style)["formatters"]["main"]
    line = options.pop("()")(**options).format(logging.makeLogRecord({"msg": f"Failed: /logs/{signature}/x"}))

    assert "/logs/(signature)/x" in line


def test_deleting_a_tenant_removes_its_archives(cast):
    publish(cast)
    cast.outsider("PUT", "tenants/other/modules/network/aws/1.0.0/", CHANGED)
    cast.root("DELETE", "tenants/acme/")

    assert (Blob.objects.count(), set(served())) == (1, {*FILES, "more.tf"})


def test_inputs_and_outputs_are_read_without_sensitive_defaults(cast):
    more = {
        "more.tf.json": '{"variable": {"key": {"default": "marker-key"}, "word": {"default": "a \\"b\\""}}}',
        "override.tf": 'variable "key" { sensitive = true }',
        "modules/inner/main.tf": 'variable "inner" {}',
    }
    version = publish(cast, archive=packed(FILES | more))

    assert [tuple(each.values()) for each in version["inputs"]] == [
        ("cidr", "string", "The network's range.", True, False, None),
        ("zones", "list(string)", "", False, False, '["a", "b"]'),
        ("password", "", "", False, True, None),
        ("key", "", "", False, True, None),
        ("word", "", "", False, False, '"a \\"b\\""'),
    ]
    assert version["outputs"] == [{"name": "id", "description": "The network's id.", "sensitive": False}]
    assert (version["readme"], version["complete"]) == (FILES["README.md"], True)
    broken = publish(cast, "2.0.0", packed(FILES | more | {"override.tf": 'variable "key" { sensitive = true'}))
    assert (broken["complete"], "marker" in str(broken)) == (False, False)


def test_archives_are_taken_as_people_make_them(cast):
    folder = {"type": tarfile.DIRTYPE}
    strays = ["._main.tf", ".DS_Store", ".git/config", ".terraform/x", "terraform.tfstate.backup", "terraform.tfvars"]
    ways = [
        {".": folder} | {f"./{name}": text for name, text in FILES.items()},
        {"._net": b"\0\5", "net": folder} | {f"net/{name}": text for name, text in FILES.items()},
        FILES
        | dict.fromkeys(strays, "secret")
        | {"backup.json": '{"version": 4, "terraform_version": "1.5.7", "serial": 1}'},
    ]
    publish(cast)

    for files in ways:
        publish(cast, archive=packed(files), expect=200)


def test_links_become_copies(cast):
    links = {
        "hard.tf": link("./main.tf", tarfile.LNKTYPE),
        "modules/a/main.tf": link("../../main.tf"),
        "modules/b": link("a"),
        "through.tf": link("modules/b/main.tf"),
    }
    publish(cast, archive=packed({"main.tf": CODE} | links))

    names = ["main.tf", "hard.tf", "modules/a/main.tf", "modules/b/main.tf", "through.tf"]
    assert served() == dict.fromkeys(names, CODE)


def test_bad_archives_are_refused_in_words(cast, settings, monkeypatch):
    settings.MAX_BUNDLE_BYTES = 200_000
    monkeypatch.setattr(archives, "MOST_ENTRIES", 50)
    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as file:
        file.writestr("main.tf", CODE)
    plain = gzip.decompress(NETWORK)
    cases = [
        (zipped.getvalue(), "this is a zip file"),
        (b"", "must be a gzipped tar"),
        (NETWORK[:-20], "not a whole"),
        (gzip.compress(CODE.encode()), "not a whole"),
        (gzip.compress(plain[:600]), "not a whole"),
        (gzip.compress(plain[:1024] + b"x" * 512 + plain[1536:]), "damaged"),
        (packed({"README.md": ""}), "no .tf"),
        ({"../up.tf": ""}, "leads outside"),
        ({"/top.tf": ""}, "leads outside"),
        ({"a\\..\\..\\up.tf": ""}, "leads outside"),
        ({"x" * 256: ""}, "too long"),
        ({"\udcff.tf": ""}, "not UTF-8"),
        ({"main.tf/inner.tf": ""}, "both a file and a folder"),
        ({"pipe": {"type": tarfile.FIFOTYPE}}, "not a plain file"),
        ({"x": {"pax_headers": {"comment": "x" * 70_000}}}, "header is too long"),
        ({"x": link("missing", tarfile.LNKTYPE)}, "leads to nothing"),
        *(({"a/x": link(target)}, "The link a/x") for target in ("/main.tf", "../../main.tf", "x", ".", "..", "y")),
        ({"a/x": link("../b"), "b/x": link("../a")}, "more than 50"),
        ({f"{number}.tf": "" for number in range(50)}, "more than 50"),
        ({"zeros": bytes(200_000)}, "MAX_BUNDLE_BYTES"),
        ({"zeros": bytes(110_000), "again": link("zeros")}, "MAX_BUNDLE_BYTES"),
    ]

    for case, words in cases:
        archive = case if isinstance(case, bytes) else packed(FILES | case)
        assert words in publish(cast, archive=archive, expect=413 if "MAX" in words else 400)["detail"]
    assert not Blob.objects.exists()


def test_a_modules_page_shows_each_reader_their_part(cast):
    publish(cast)
    publish(cast, "2.0.0-rc.1", packed({"main.tf": 'variable "newer" {}'}))
    admin, outsider = cast.admin.browser(), cast.outsider.browser()
    assert "acme" not in outsider.get("/modules/").text
    form = {"seen": admin.get(f"/{MODULE}").context["seen"]}

    assert "such as team-*" in admin.post(f"/{MODULE}share/", form | {"shared_with": "Other"}).text
    admin.post(f"/{MODULE}share/", form | {"shared_with": "hidden-one, oth*"})
    assert admin.post(f"/{MODULE}share/", form | {"shared_with": "*"}).status_code == 409

    page, listing = outsider.get(f"/{MODULE}"), outsider.get("/modules/?q=acme/net").text
    assert page.context["usage"].splitlines()[1:] == [
        '  source  = "127.0.0.1:8000/acme/network/aws"',
        '  version = "1.0.0"',
        "",
        "  # Required:",
        "  # cidr =",
        "}",
    ]
    assert all(words in page.text for words in ("<strong>network</strong>", "list(string)", "s id.", "2.0.0-rc.1"))
    assert "acme/network/aws" in listing
    assert not any(words in page.text + listing for words in ("hidden-one", "editor", "marker-", "Delete"))
    assert "hidden-one" in cast.viewer.browser().get(f"/{MODULE}").text
    assert "newer" in outsider.get(f"/{MODULE}2.0.0-rc.1/").text
    for action in ("share", "delete", "1.0.0/delete"):
        assert outsider.post(f"/{MODULE}{action}/", {"name": "network", "version": "1.0.0"}).status_code == 403
        admin.post(f"/{MODULE}{action}/", {"name": "wrong", "version": "2.0.0-rc.1"})
    assert len(cast.outsider("GET", MODULE)["versions"]) == 2
