from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from terrace.identity import keys


class Command(BaseCommand):
    help = "List the keys that sign the identity tokens of runs."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        action = parser.add_mutually_exclusive_group()
        action.add_argument("--rotate", action="store_true", help="Move to the next key early. No run fails.")
        action.add_argument("--withdraw", action="store_true", help="After a leak: replace every key at once.")

    def handle(self, *args: Any, rotate: bool, withdraw: bool, **options: Any) -> None:
        ring = keys.withdraw() if withdraw else keys.rotate() if rotate else keys.key_ring()
        for key in ring.retired:
            self.stdout.write(f"{key.kid}  is published until its tokens have expired")
        self.stdout.write(f"{ring.current.kid}  signs now")
        self.stdout.write(f"{ring.next.kid}  signs from {ring.next.signs_from:%Y-%m-%d %H:%M} UTC")
