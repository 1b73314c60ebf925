"""SQL that Django lacks, for both databases."""

from typing import Any

from django.db.models import Func, JSONField
from django.db.models.functions import JSONObject


class WithKey(Func):
    """A column's JSON object, with one key set to a text or a number."""

    template, arg_joiner = "(%(expressions)s)", " || "
    output_field = JSONField()

    def __init__(self, column: str, key: str, value: object) -> None:
        super().__init__(column, JSONObject(**{key: value}))

    def as_sqlite(self, compiler: Any, connection: Any, **options: Any) -> Any:
        return self.as_sql(compiler, connection, template="JSON_PATCH(%(expressions)s)", arg_joiner=", ", **options)
