"""During a rolling upgrade, the release before still runs on the new schema."""

from django.db import migrations
from django.db.migrations.loader import MigrationLoader

ADDITIVE = (migrations.CreateModel, migrations.AddIndex, migrations.AlterModelOptions, migrations.RunPython)


def breaks_running_code(operation, new_models):
    if isinstance(operation, ADDITIVE) or getattr(operation, "model_name", "") in new_models:
        return False
    return not (
        isinstance(operation, migrations.AddField) and (operation.field.null or operation.field.has_db_default())
    )


def test_later_migrations_only_add():
    later = [
        migration
        for migration in MigrationLoader(None).disk_migrations.values()
        if migration.__module__.startswith("terrace.") and not migration.initial
    ]
    assert later

    for migration in later:
        new_models = {step.name_lower for step in migration.operations if isinstance(step, migrations.CreateModel)}
        assert [step.describe() for step in migration.operations if breaks_running_code(step, new_models)] == []
