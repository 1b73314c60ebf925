from datetime import datetime, timedelta
from uuid import UUID

import pytest
from django.db import transaction
from django.db.transaction import TransactionManagementError
from django.utils import timezone

from terrace.core.db.precompiled import precompiled
from terrace.tenants.models import Tenant


def test_each_call_gets_the_rows_of_its_own_arguments(db):
    built = []

    @precompiled
    def others(pk: UUID | str, name: str, before: datetime, most: int):
        built.append(most)
        return Tenant.objects.exclude(pk=pk).filter(name__gte=name, created_at__lt=before).order_by("name")[:most]

    a, b, c = (Tenant.objects.create(name=name, document={}) for name in "abc")
    soon = timezone.now() + timedelta(hours=1)
    assert others(a.pk, "a", soon, 5) == [b, c]
    assert others(str(b.pk), "a", soon, 5) == [a, c]
    assert others(a.pk, "b' OR ''='", soon, 5) == [c]
    assert others(a.pk, "a", a.created_at, 5) == []
    assert others(c.pk, "a", soon, 1) == [a]
    Tenant.objects.filter(pk=a.pk).update(name="z")
    assert others.first(b.pk, "d", soon, 5).name == "z"
    assert built == [5, 1]


def test_a_lock_is_refused_outside_a_transaction_though_it_was_once_taken_in_one(transactional_db):
    @precompiled
    def locked(name: str):
        return Tenant.objects.select_for_update().filter(name=name)

    with transaction.atomic():
        assert locked("a") == []
    with pytest.raises(TransactionManagementError):
        locked("a")
