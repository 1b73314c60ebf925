"""The signing keys. The next one is always published already, so a cloud knows it long before it signs.

The schedule is in the rows, and whoever reads them fills it up. No task has to run on time.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from django.conf import settings
from django.db import transaction
from django.utils import timezone
from joserfc.jwk import RSAKey

from terrace.audit.models import record
from terrace.identity.models import SigningKey

ALGORITHM = "RS256"
SIGNS_FOR = timedelta(days=90)
# For the clouds' caches, and for a copy of the keys that is hosted elsewhere.
LEAST_NOTICE = timedelta(days=1)
# Beyond the longest life of a token, for clocks that differ.
MARGIN = timedelta(days=1)


@dataclass(frozen=True)
class KeyRing:
    retired: list[SigningKey]
    current: SigningKey
    next: SigningKey

    @property
    def published(self) -> list[SigningKey]:
        return [self.current, self.next, *self.retired]


def key_ring() -> KeyRing:
    while True:
        keys, now = list(SigningKey.objects.defer("private_pem").order_by("number")), timezone.now()
        if not keys:
            _add(1, now)
        elif len(keys) == 1 or keys[-1].signs_from <= now:
            _add(keys[-1].number + 1, now + SIGNS_FOR)
        else:
            return KeyRing(_still_needed(keys[:-1], now), *keys[-2:])


def rotate() -> KeyRing:
    """Brings the next key's turn forward, as far as no run can fail for it."""
    following = key_ring().next
    turn = max(timezone.now(), following.created_at + LEAST_NOTICE)
    with transaction.atomic():
        if SigningKey.objects.filter(pk=following.pk, signs_from__gt=turn).update(signs_from=turn):
            record(None, "platform.rotate_identity_key", following.kid)
    return key_ring()


def withdraw() -> KeyRing:
    """Replaces every key at once. They are stored together, so none leaks alone."""
    ring = key_ring()
    with transaction.atomic():
        # Past the number that another process may be adding to the old keys.
        number = ring.next.number + 2
        _add(number, timezone.now())
        SigningKey.objects.filter(number__lt=number).delete()
        record(None, "platform.withdraw_identity_keys", ", ".join(key.kid for key in ring.published))
    return key_ring()


def _add(number: int, signs_from: datetime) -> None:
    key = RSAKey.generate_key(2048, {"use": "sig", "alg": ALGORITHM}, auto_kid=True)
    row = SigningKey(
        number=number,
        public=key.as_dict(private=False),
        private_pem=key.as_pem(private=True),
        created_at=timezone.now(),
        signs_from=signs_from,
    )
    SigningKey.objects.bulk_create([row], ignore_conflicts=True)


def _still_needed(keys: list[SigningKey], now: datetime) -> list[SigningKey]:
    """Of all but the last, those whose tokens may be in use. The others are deleted."""
    kept_for = timedelta(seconds=settings.IDENTITY_TOKEN_SECONDS + settings.MAX_PHASE_SECONDS) + MARGIN
    needed = [key for key, successor in pairwise(keys) if now < successor.signs_from + kept_for]
    if spent := [key.pk for key in keys[:-1] if key not in needed]:
        SigningKey.objects.filter(pk__in=spent).delete()
    return needed
