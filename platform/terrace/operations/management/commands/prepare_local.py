import os
from typing import Any

from django.conf import settings
from django.core.management import call_command
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import DatabaseError

from terrace.accounts.actions import create_token, create_user
from terrace.accounts.models import Token, User, hash_token
from terrace.accounts.schemas import NewToken, NewUser
from terrace.cluster.client import ClusterError
from terrace.cluster.crds import install_definitions
from terrace.core.crypto import CannotDecrypt
from terrace.core.database import why_unreachable
from terrace.core.errors import Refusal
from terrace.operations.demo import add_demo
from terrace.workspaces.models import Workspace


class Command(BaseCommand):
    help = "What `terrace up` does before it starts the processes. Safe to repeat."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--demo", action="store_true")

    def handle(self, *args: Any, demo: bool, **options: Any) -> None:
        if cause := why_unreachable():
            raise CommandError(f"The database cannot be used: {cause}")
        try:
            if settings.IN_CLUSTER_MODE:
                install_definitions()
            call_command("migrate", verbosity=0, skip_checks=True)
            # Decrypts one row: with the wrong key, stop before anything is written under it.
            Workspace.objects.first()
            admin = ensure_admin()
            ensure_token(admin)
            if demo:
                add_demo(admin)
        except DatabaseError as error:
            raise CommandError(f"The database cannot be used: {error}") from None
        except (ClusterError, CannotDecrypt, Refusal) as error:
            raise CommandError(error) from None


def ensure_admin() -> User:
    new = {"username": "admin", "password": os.environ["TERRACE_ADMIN_PASSWORD"], "platformAdmin": True}
    return User.objects.filter(username="admin").first() or create_user(NewUser.parse(new), acting_user=None)


def ensure_token(admin: User) -> None:
    file = settings.DATA_DIR / "admin-token"
    token = Token.objects.filter(hash=hash_token(file.read_text().strip())).first() if file.exists() else None
    if admin.is_active and not (token and token.works):
        _, secret = create_token(admin, NewToken(name="terrace up"), acting_user=admin)
        file.write_text(secret + "\n")
