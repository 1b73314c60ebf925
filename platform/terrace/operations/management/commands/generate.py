from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from terrace.operations.generated import generated_files


class Command(BaseCommand):
    help = "Write the CRDs, the values' schema, the OpenAPI schema and the field reference, below the current folder."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--check", action="store_true", help="Write nothing; fail if a file is stale.")

    def handle(self, *args: Any, check: bool, **options: Any) -> None:
        files = {Path(name): text for name, text in generated_files().items()}
        stale = [path for path, text in files.items() if not path.exists() or path.read_text(encoding="utf-8") != text]
        if check and stale:
            raise CommandError(f"Run `make generate`. These files are stale: {', '.join(map(str, stale))}")
        for path in stale:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(files[path], encoding="utf-8")
            self.stdout.write(f"Wrote {path}")
