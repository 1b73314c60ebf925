from django.db import models

from terrace.core.db.fields import SealedBytesField


class SigningKey(models.Model):
    """It is published for as long as its row exists, and signs from `signs_from` until the next key does."""

    # Two processes that find the same key missing choose the same number, so only one of their keys is stored.
    number = models.IntegerField(primary_key=True)
    # A JWK, with its `kid`.
    public = models.JSONField()
    private_pem = SealedBytesField()
    created_at = models.DateTimeField()
    signs_from = models.DateTimeField()

    @property
    def kid(self) -> str:
        return str(self.public["kid"])
