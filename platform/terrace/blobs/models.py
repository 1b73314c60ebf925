"""Large content (state, plans, bundles), kept in the database as sealed chunks."""

import hashlib
import uuid
from collections.abc import AsyncIterator, Iterable
from typing import IO, Self

from django.db import models, transaction

from terrace.core.content import Content, blocks_from, mapped
from terrace.core.db.connection import in_thread
from terrace.core.db.fields import SealedBytesField


class Blob(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    size = models.BigIntegerField(default=0)
    chunk_count = models.IntegerField(default=0)
    sha256 = models.CharField(max_length=64)

    @classmethod
    def store(cls, source: IO[bytes]) -> Self:
        source.seek(0)
        return cls.store_blocks(blocks_from(source))

    @classmethod
    @transaction.atomic
    def store_blocks(cls, blocks: Iterable[bytes]) -> Self:
        # The chunks can go first: their foreign key is checked at the commit.
        blob, digest = cls(), hashlib.sha256()
        for data in blocks:
            Chunk.objects.create(blob_id=blob.id, index=blob.chunk_count, data=data)
            digest.update(data)
            blob.size += len(data)
            blob.chunk_count += 1
        blob.sha256 = digest.hexdigest()
        blob.save(force_insert=True)
        return blob

    def chunk(self, index: int) -> bytes:
        return bytes(Chunk.objects.get(blob=self, index=index).data)

    def read(self) -> bytes:
        return b"".join(map(self.chunk, range(self.chunk_count)))

    def mapped(self) -> Content:
        return mapped(map(self.chunk, range(self.chunk_count)))

    async def stream(self) -> AsyncIterator[bytes]:
        """One chunk at a time, so that a slow reader holds neither the content nor a connection."""
        for index in range(self.chunk_count):
            yield await in_thread(self.chunk, index)


class Chunk(models.Model):
    blob = models.ForeignKey(Blob, models.CASCADE, related_name="+", db_index=False)
    index = models.IntegerField()
    data = SealedBytesField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["blob", "index"], name="one_chunk_per_index")]


class KeyInUse(models.Model):
    """The id of each key that stored data may be sealed with. A process that lacks one of them must not start."""

    id = models.CharField(max_length=8, primary_key=True)
