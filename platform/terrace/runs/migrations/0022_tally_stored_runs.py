from datetime import UTC, timedelta
from typing import Any

from django.db import migrations
from django.db.models import Count, Q
from django.db.models.functions import TruncDate
from django.utils import timezone


def tally(apps: Any, _: object) -> None:
    """No stored run says when its wait for approval began, so those waits stay untimed."""
    tally = apps.get_model("runs", "Tally")
    runs = apps.get_model("runs", "Run")._base_manager
    ended = runs.filter(kind="apply", finished_at__gte=timezone.now() - timedelta(days=31))
    days = ended.values("workspace__tenant", day=TruncDate("finished_at", tzinfo=UTC)).annotate(
        succeeded=Count("pk", filter=Q(status__in=["applied", "no_changes"])),
        failed=Count("pk", filter=Q(status__in=["failed", "interrupted"])),
        stopped=Count("pk", filter=Q(status__in=["rejected", "canceled"])),
    )
    tally.objects.bulk_create([tally(tenant_id=day.pop("workspace__tenant"), **day) for day in days], batch_size=500)


class Migration(migrations.Migration):
    dependencies = [("runs", "0021_tally")]

    operations = [migrations.RunPython(tally, migrations.RunPython.noop)]
