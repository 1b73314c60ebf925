from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from terrace.accounts.actions import create_token
from terrace.accounts.models import User
from terrace.accounts.schemas import NewToken
from terrace.core.errors import Refusal


class Command(BaseCommand):
    help = "Print a new API token of a user."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("username")
        parser.add_argument("--days", type=int, default=90)

    def handle(self, *args: Any, username: str, days: int, **options: Any) -> None:
        user = User.objects.filter(username=username).first()
        if user is None:
            raise CommandError(f"There is no user {username}.")
        try:
            new = NewToken.parse({"name": "manage.py create_token", "expiresInDays": days})
            self.stdout.write(create_token(user, new, acting_user=user)[1])
        except Refusal as refusal:
            raise CommandError(refusal) from None
