"""Queries that every run repeats. Django takes several times as long to write their SQL as the database to answer."""

import inspect
from collections.abc import Callable
from copy import copy
from datetime import datetime
from functools import lru_cache, update_wrapper
from typing import Any, Generic, ParamSpec, TypeVar
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.models.sql.compiler import SQLCompiler
from django.db.transaction import TransactionManagementError

P = ParamSpec("P")
Row = TypeVar("Row")

PLACEHOLDERS: dict[object, "models.Field[Any, Any]"] = {
    UUID: models.UUIDField(),
    UUID | str: models.UUIDField(),
    str: models.TextField(),
    datetime: models.DateTimeField(),
}


class Placeholder(models.Expression):
    def __init__(self, position: int, field: "models.Field[Any, Any]") -> None:
        super().__init__(field)
        self.position = position

    def as_sql(self, *_: object) -> tuple[str, list[Any]]:
        return "%s", [self]


class precompiled(Generic[P, Row]):
    """Turns a function that returns a queryset into one that returns its rows.

    The function is called only once, so it must not read the clock or a setting. A parameter with one of the types in
    PLACEHOLDERS may only be handed to a filter. Any other, such as a limit, gets its own SQL for each value.
    """

    def __init__(self, build: "Callable[P, models.QuerySet[Any, Row]]") -> None:
        self._build: Callable[..., models.QuerySet[Any, Row]] = build
        self._placeholders = [
            (field := PLACEHOLDERS.get(parameter.annotation)) and Placeholder(position, field)
            for position, parameter in enumerate(inspect.signature(build).parameters.values())
        ]
        self._compiled = lru_cache(self._compile)
        update_wrapper(self, build)

    def __call__(self, *arguments: P.args, **_: P.kwargs) -> list[Row]:
        connection = connections[DEFAULT_DB_ALIAS]
        constants = (given for given, spot in zip(arguments, self._placeholders, strict=True) if spot is None)
        queryset, first_compiler, sql, parameters = self._compiled(*constants)
        if queryset.query.select_for_update and not connection.in_atomic_block:
            raise TransactionManagementError("A lock needs a transaction.")
        values = [
            it.output_field.get_db_prep_value(arguments[it.position], connection) if isinstance(it, Placeholder) else it
            for it in parameters
        ]
        compiler, rows = copy(first_compiler), queryset.all()
        vars(compiler).update(connection=connection, as_sql=lambda: (sql, values))
        vars(rows.query).update(get_compiler=lambda *_, **__: compiler)
        return list(rows)

    def first(self, *arguments: P.args, **_: P.kwargs) -> Row | None:
        return next(iter(self(*arguments, **_)), None)

    def _compile(self, *constants: object) -> tuple["models.QuerySet[Any, Row]", SQLCompiler, str, tuple[object, ...]]:
        given = iter(constants)
        queryset = self._build(*(next(given) if spot is None else spot for spot in self._placeholders))
        compiler = queryset.query.get_compiler(DEFAULT_DB_ALIAS)
        sql, parameters = compiler.as_sql()
        return queryset, compiler, sql, tuple(parameters)
