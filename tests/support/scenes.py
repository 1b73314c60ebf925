"""A tenant in whatever situation a form needs. Each property sets its part up when it is first read."""

import secrets
from functools import cached_property

from django.utils import timezone

from terrace.accounts.models import User
from terrace.fleet.bulk import work
from terrace.policies.models import PolicySet
from terrace.registry.models import Module
from terrace.runs.models import Run
from terrace.runs.tasks import judge_plans
from terrace.tenants.models import Tenant
from terrace.variables.models import VariableSet
from terrace.workspaces.models import Workspace
from tests.integration.conftest import Person, ScriptedRunner
from tests.support.modules import GREETING, state_file
from tests.support.policies import NO_CREATIONS
from tests.support.registry import NETWORK

PASSWORD = "a password for the walk"


class Scene:
    """Properties that name a page give its address."""

    def __init__(self):
        self.name = f"s{secrets.token_hex(4)}"
        self.person = self.api = Person(f"{self.name}-root", is_superuser=True)
        self.person.user.set_password(PASSWORD)
        self.person.user.save()

    def make(self, kind, /, **spec):
        self.api("POST", f"{self.tenant[1:]}{kind}/", {"name": "app", "spec": spec})
        return f"{self.tenant}{kind}/app/"

    @cached_property
    def tenant(self):
        self.api("POST", "tenants/", {"name": self.name, "spec": {"runNamespaces": [self.name, f"{self.name}-far"]}})
        return f"/tenants/{self.name}/"

    @property
    def tenant_id(self):
        return self.tenant and Tenant.objects.get(name=self.name).pk

    @property
    def tenant_name(self):
        return self.tenant and self.name

    @property
    def grouped(self):
        self.api("PATCH", self.tenant[1:], {"spec": {"groups": [{"name": "sre", "role": "viewer"}]}})
        return self.tenant

    @cached_property
    def user(self):
        return User.objects.create(username=f"{self.name}-user")

    @cached_property
    def member(self):
        self.api("POST", f"{self.tenant[1:]}members/", {"username": self.user.username, "role": "viewer"})
        return self.user.memberships.get()

    @property
    def members(self):
        return self.member and f"{self.tenant}members/"

    @cached_property
    def set(self):
        return self.make("variable-sets", description="Before", variables=[{"key": "size", "value": "1"}])

    @property
    def set_id(self):
        return self.set and VariableSet.objects.get(tenant__name=self.name).pk

    @cached_property
    def policy_set(self):
        return self.make("policy-sets", files=NO_CREATIONS, enforcement="overridable")

    @property
    def policy_set_id(self):
        return self.policy_set and PolicySet.objects.get(tenant__name=self.name).pk

    @cached_property
    def platform_set(self):
        self.api("POST", "policy-sets/", {"name": self.name, "spec": {"files": NO_CREATIONS, "tenants": ["none"]}})
        return f"/policy-sets/{self.name}/"

    @property
    def denied(self):
        page = self.policy_set and self.waiting
        judge_plans(str(self.tenant_id))
        return page

    @cached_property
    def module(self):
        for version in ("1.0.0", "2.0.0"):
            self.api("PUT", f"{self.tenant[1:]}modules/app/aws/{version}/", NETWORK)
        return f"{self.tenant}modules/app/aws/"

    @property
    def module_id(self):
        return self.module and Module.objects.get(tenant__name=self.name).pk

    @cached_property
    def credential(self):
        return self.make("credentials", host="git.test", token="a token")

    @cached_property
    def channel(self):
        self.make("notification-channels", kind="slack", url="https://hooks.test/walk")
        return f"{self.tenant}notifications/channels/app/"

    @property
    def paused_channel(self):
        page = self.channel
        self.api("PATCH", f"{self.tenant[1:]}notification-channels/app/", {"spec": {"paused": True}})
        return page

    @property
    def tested_channel(self):
        page = self.channel
        self.api("POST", f"{self.tenant[1:]}notification-channels/app/test/")
        return page

    @property
    def webhook(self):
        self.api("POST", f"{self.tenant[1:]}git-webhook/")
        return f"{self.tenant}git-webhook/"

    @cached_property
    def account(self):
        path = f"{self.tenant[1:]}service-accounts/"
        self.api("POST", path, {"name": "app", "role": "viewer"})
        self.api("POST", f"{path}app/tokens/", {"name": "ci"})
        return f"/{path}app/"

    @cached_property
    def workspace(self):
        return self.make("workspaces", inline=GREETING, variables=[{"key": "size", "value": "1"}])

    @property
    def row(self):
        return self.workspace and Workspace.objects.get(tenant__name=self.name)

    @cached_property
    def bulk_preview(self):
        new = {"change": {"action": "suspend"}, "workspaces": [str(self.row)]}
        work.advance(made := self.api("POST", "bulk-actions/", new)["id"])
        return f"/bulk-actions/{made}/"

    @property
    def bulk_under_way(self):
        self.api("POST", f"{self.bulk_preview[1:]}start/")
        return self.bulk_preview

    @cached_property
    def runner(self):
        return ScriptedRunner(self.row).plan(changesDigest="0" * 64)

    @property
    def waiting(self):
        return f"/{self.runner.path}"

    @cached_property
    def applying(self):
        self.api("POST", f"{self.runner.path}approve/", self.runner.approval)
        return f"/{self.runner.begin().path}"

    @property
    def stuck(self):
        self.api("POST", f"{self.applying[1:]}cancel/")
        Run.objects.filter(pk=self.runner.run_id).update(canceled_at=timezone.now().replace(year=2020))
        return self.applying

    @property
    def interrupted(self):
        page = self.applying
        Run.objects.filter(pk=self.runner.run_id).update(status="interrupted", finished_at=timezone.now())
        return page

    @cached_property
    def applied(self):
        outputs = {"password": {"value": "open-sesame", "sensitive": True}}
        assert self.applying
        self.runner.upload(state_file(resources=1, outputs=outputs)).finish()
        return self.workspace

    @property
    def old_version(self):
        self.api("POST", f"{self.applied[1:]}state-versions/", state_file(serial=2, resources=2))
        return f"{self.workspace}state/{self.row.state_versions.earliest('number').pk}/"

    @property
    def drifted(self):
        self.api("POST", f"{self.applied[1:]}drift/check/")
        ScriptedRunner(self.row).plan("update")
        return self.workspace

    @property
    def locked(self):
        self.api("POST", f"{self.workspace[1:]}lock/", {})
        return self.workspace

    @property
    def deleting(self):
        self.api("PATCH", self.applied[1:], {"spec": {"deletionPolicy": "destroy"}})
        self.api("DELETE", self.workspace[1:])
        return self.workspace

    @property
    def secret_in_the_way(self):
        row = self.row
        conflict = {"Secret/{}/{}".format(*row.output_target): {"uid": "theirs", "never": ""}}
        row.save_fields(delivery_report={"generation": row.generation, "targets": [], "conflicting_secrets": conflict})
        return self.workspace
