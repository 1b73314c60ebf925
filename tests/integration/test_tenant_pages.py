import re

from terrace.tenants.host_access import reporters_of, token_for
from terrace.tenants.models import Tenant
from tests.support.forges import app_key
from tests.support.forms import agree, form_in, refusals, submit, text_of

ACME = "/tenants/acme/"


def spec():
    return Tenant.objects.get(name="acme").document


def test_the_list_shows_my_tenants_with_my_role_and_what_waits(cast, waiting):
    shown = text_of(cast.editor.browser().get("/tenants/"))

    assert "acme terrace-acme 1 workspace 1 to approve Editor" in shown
    assert "terrace-other" not in shown
    assert 'Inbox <span class="bubble">1<' in cast.approver.browser().get("/tenants/").text


def test_an_admin_manages_members_and_groups(cast):
    admin = cast.admin.browser()

    unknown = admin.post(
        f"{ACME}members/save/", {"username": "nobody", "role": "editor"}, headers={"HX-Request": "true"}
    )
    assert refusals(unknown) == {"username": "there is no user nobody"}
    admin.post(f"{ACME}members/save/", {"username": "outsider", "role": "viewer"})
    admin.post(f"{ACME}members/save/", {"username": "viewer", "role": "approver", "shown": "viewer"})
    agree(admin.post(f"{ACME}members/remove/", {"username": "editor"}))
    submit(admin, f"{ACME}members/", {"groups": "n", "groups[n].name": "sre", "groups[n].role": "admin"})

    roles = dict(cast.tenant.members.values_list("user__username", "role"))
    assert roles == {"admin": "admin", "approver": "approver", "viewer": "approver", "outsider": "viewer"}
    assert spec()["groups"] == [{"name": "sre", "role": "admin"}]
    assert agree(admin.post(f"{ACME}members/remove/", {"username": "admin"})).url == "/tenants/"


def test_approval_rules_are_told_in_words_with_the_workspaces_that_they_decide(cast):
    for name in ("prod-db", "dev-db", "web"):
        cast.workspace(name)
    rules = {"[a].workspaces": "prod-*", "[a].required": "2", "[a].allowSelf": "False", "": ["a", "b"]}
    rules |= {"[b].workspaces": "terrace-acme:*-db", "[b].required": "0"}

    submit(cast.admin.browser(), f"{ACME}approval/", {f"approval.rules{key}": text for key, text in rules.items()})

    assert (
        "prod-* A plan needs 2 approvals from different people. Its authors cannot approve it. prod-db "
        "terrace-acme:*-db A plan applies unattended. One that deletes, replaces or forgets anything needs 1 approval. "
        "Its authors may approve it. dev-db "
        "Default A plan needs 1 approval. Its authors may approve it. web "
    ) in text_of(cast.viewer.browser().get(f"{ACME}approval/"))


def test_a_report_token_is_kept_beside_the_token_and_never_equals_one_that_runs_receive(cast):
    path, admin = "tenants/acme/credentials/", cast.admin.browser()
    cast.admin("POST", path, {"name": "git", "spec": {"host": "git.test", "token": "marker-read"}})
    refused = submit(admin, f"{ACME}credentials/git/edit/", {"reportToken": "marker-read"})
    assert (refusals(refused).keys(), "marker" in refused.text) == ({"reportToken"}, False)
    submit(admin, f"{ACME}credentials/git/edit/", {"reportToken": "marker-write"})

    for method, below, body, status in [
        ("PATCH", "git/", {"spec": {"token": " marker-write "}}, 400),
        ("PATCH", "git/", {"spec": {"username": "marker-write"}}, 400),
        ("PATCH", "git/", {"spec": {"githubApp": {"appId": 1}}}, 400),
        ("PATCH", "git/", {"spec": {"githubApp": {"appId": 1, "privateKey": "marker"}}}, 400),
        ("POST", "", {"name": "b", "spec": {"host": "b.test", "registryToken": "marker-write"}}, 400),
        ("POST", "", {"name": "b", "spec": {"host": "b.test", "token": "same", "reportToken": "same"}}, 400),
        ("POST", "", {"name": "b", "spec": {"host": "git.test", "reportToken": "other"}}, 409),
        ("PATCH", "git/", {"spec": {"token": "marker-new"}}, 200),
    ]:
        assert "marker" not in str(cast.admin(method, path + below, body, status))

    assert (token_for(cast.tenant, "git.test")[1], reporters_of(cast.tenant)[0].secret) == (
        "marker-new",
        "marker-write",
    )
    moved = cast.admin("PATCH", f"{path}git/", {"spec": {"host": "other.test", "token": "t"}})
    assert (moved["status"]["reports"], reporters_of(cast.tenant)) == (False, [])

    typed = {"githubApp": "present", "githubApp.appId": "12", "githubApp.privateKey": app_key()}
    assert "PRIVATE KEY" not in submit(admin, f"{ACME}credentials/git/edit/", typed | {"host": "No host"}).text
    submit(admin, f"{ACME}credentials/git/edit/", typed)
    submit(admin, f"{ACME}credentials/git/edit/", {"githubApp.appId": "13"})
    assert [(item.secret.id, item.secret.key) for item in reporters_of(cast.tenant)] == [("13", app_key())]


def test_a_credential_is_write_only(cast):
    admin, typed = cast.admin.browser(), {"name": "git", "host": "git.example.com", "token": "never-shown"}

    refused = submit(admin, f"{ACME}credentials/new/", typed | {"host": "Not a host"})
    assert refusals(refused).keys() == {"host"}
    submit(admin, f"{ACME}credentials/new/", typed)
    submit(admin, f"{ACME}credentials/git/edit/", {"username": "bot"})

    credential = cast.tenant.credentials.get()
    assert (credential.secret, credential.document["username"]) == ("never-shown", "bot")
    pages = [refused, admin.get(f"{ACME}credentials/"), admin.get(f"{ACME}credentials/git/edit/")]
    assert not any("never-shown" in page.text for page in pages)
    admin.post(f"{ACME}credentials/git/delete/")
    assert not cast.tenant.credentials.exists()


def test_a_platform_administrator_changes_the_limits_and_deletes_the_tenant(cast):
    root, before = cast.root.browser(), spec()
    typed = {"allowedImages": "tools/*", "maxConcurrentRuns": "9", "quota": "n", "quota[n].key": "requests.cpu"}

    assert refusals(submit(root, f"{ACME}settings/", typed | {"quota[n].value": "lots"})).keys() == {"quota[n].value"}
    submit(root, f"{ACME}settings/", typed | {"quota[n].value": "500m"})

    assert spec() == before | {"allowedImages": ["tools/*"], "maxConcurrentRuns": 9, "quota": {"requests.cpu": "500m"}}
    assert "type its name" in text_of(root.post(f"{ACME}delete/", {"name": "other"}, follow=True))
    root.post(f"{ACME}delete/", {"name": "acme"})
    assert [tenant.name for tenant in Tenant.objects.all()] == ["other"]


def test_each_member_gets_the_tabs_that_open_for_them(cast):
    for person, count in ((cast.viewer, 9), (cast.admin, 11)):
        browser = person.browser()
        tabs = browser.get(ACME).text.partition('aria-label="Tenant"')[2].partition("</nav>")[0]
        assert [browser.get(path).status_code for path in re.findall('href="(.*?)"', tabs)] == [200] * count


def test_without_the_role_there_is_no_control_and_a_write_is_forbidden(cast):
    cast.admin("POST", f"{ACME[1:]}credentials/", {"name": "git", "spec": {"host": "example.com", "token": "t"}})
    for_admins = ("members/", "members/save/", "members/remove/", "approval/", "credentials/new/")
    for_admins += ("credentials/git/edit/", "credentials/git/delete/")

    for person, paths in ((cast.approver, for_admins), (cast.admin, ("settings/", "delete/"))):
        browser = person.browser()
        assert {browser.post(ACME + path).status_code for path in paths} == {403}
        content = browser.get(ACME + paths[0]).text.partition("<main")[2]
        assert "<button" not in content
    assert not re.search("credentials/(new|git)", cast.approver.browser().get(f"{ACME}credentials/").text)
    assert form_in(cast.viewer.browser().get(f"{ACME}settings/").text)["outputNamespaces"] == ["shop"]
