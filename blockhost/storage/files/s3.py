"""Keeps files in an S3 bucket, where every replica of a host sees them."""

import contextlib
import time
from collections.abc import Callable, Iterator
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

import boto3
from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from blockhost.model.files import is_reference
from blockhost.process.copying import PIECE_BYTES
from blockhost.storage.files.backend import Listed
from blockhost.storage.files.errors import StoreUnreachable

_CLIENT = Config(
    connect_timeout=3,
    read_timeout=30,
    retries={"mode": "standard", "total_max_attempts": 2},
    max_pool_connections=64,
    # Many servers that speak S3 do not know the checksums that newer clients add by default.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)
_TRANSFER = TransferConfig(
    multipart_threshold=32 * PIECE_BYTES,
    multipart_chunksize=32 * PIECE_BYTES,
    max_concurrency=4,
    preferred_transfer_client="classic",
)
# An upload in parts that is this old belongs to a host that was killed.
_ABANDONED_SECONDS = 24 * 3600
_TIDY_SECONDS = 3600


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    """Turns boto3's errors into those of a backend. It also serves as a decorator."""
    try:
        yield
    except ClientError as error:
        code = error.response.get("Error", {}).get("Code", "")
        if code in ("NoSuchKey", "404"):
            raise FileNotFoundError from None
        raise _unreachable(f"it answered {code} to {error.operation_name}") from error
    except (BotoCoreError, Boto3Error) as error:
        # Their text can hold the store's address, which is no business of a caller.
        raise _unreachable(type(error).__name__) from error


def _unreachable(cause: str) -> StoreUnreachable:
    return StoreUnreachable(f"the host cannot use its --file-store: {cause}")


class S3Backend:
    """Implements `Backend`. The address and the credentials come from AWS's usual settings."""

    def __init__(self, url: str) -> None:
        self._bucket, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = prefix.strip("/") + "/" if prefix.strip("/") else ""
        self._client = boto3.Session().client("s3", config=_CLIENT)
        self._tidied_at = float("-inf")

    def _object(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + name}

    @_translated()
    def put(self, name: str, staged: Path, check: Callable[[], None]) -> None:
        if staged.stat().st_size <= PIECE_BYTES:
            self._client.put_object(**self._object(name), Body=staged.read_bytes())
        else:
            # Given a name, boto3 reads each part from the disk as it sends it, and it aborts the
            # upload after any exception.
            self._client.upload_file(
                str(staged), **self._object(name), Callback=lambda _: check(), Config=_TRANSFER
            )

    @_translated()
    def duplicate(self, name: str, new_name: str) -> None:
        # This fails above 5 GB. Copying in parts would not, but only some servers get that right.
        self._client.copy_object(**self._object(new_name), CopySource=self._object(name))

    @_translated()
    def open(self, name: str) -> "_Body":
        return _Body(self._client.get_object(**self._object(name))["Body"])

    def copy_out(self, name: str, target: Path, check: Callable[[], None]) -> None:
        with contextlib.closing(self.open(name)) as body, open(target, "xb") as copy:
            while piece := body.read(PIECE_BYTES):
                check()
                copy.write(piece)

    @_translated()
    def touch(self, name: str) -> None:
        # Unlike writing the object again, copying it onto itself cannot undo a deletion.
        self._client.copy_object(
            **self._object(name),
            CopySource=self._object(name),
            MetadataDirective="REPLACE",
            Metadata={"used": f"{time.time():.3f}"},
        )

    @_translated()
    def idle_seconds(self, name: str) -> float:
        answer = self._client.head_object(**self._object(name))
        return _age(answer, answer["LastModified"])

    @_translated()
    def remove(self, name: str) -> None:
        self._client.delete_object(**self._object(name))

    def list(self) -> Iterator[Listed]:
        with _translated():
            for page in self._pages("list_objects_v2"):
                for item in page.get("Contents", ()):
                    name = item["Key"].removeprefix(self._prefix)
                    yield Listed(name, item["Size"], _age(page, item["LastModified"]))

    @_translated()
    def tidy(self) -> None:
        if time.monotonic() - self._tidied_at < _TIDY_SECONDS:
            return
        self._tidied_at = time.monotonic()
        for page in self._pages("list_multipart_uploads"):
            for upload in page.get("Uploads", ()):
                name = upload["Key"].removeprefix(self._prefix)
                if is_reference(name):
                    with contextlib.suppress(self._client.exceptions.NoSuchUpload):
                        self._abort_if_abandoned(name, upload["UploadId"], upload.get("Initiated"))

    def _abort_if_abandoned(self, name: str, upload_id: str, began: Any) -> None:
        upload = {**self._object(name), "UploadId": upload_id}
        answer = self._client.list_parts(**upload, MaxParts=1)
        # Some servers do not say when an upload began, but its first part is nearly as old.
        began = began or next((part["LastModified"] for part in answer.get("Parts", ())), None)
        if began and _age(answer, began) > _ABANDONED_SECONDS:
            self._client.abort_multipart_upload(**upload)

    def _pages(self, operation: str) -> Any:
        paginator = self._client.get_paginator(operation)
        return paginator.paginate(Bucket=self._bucket, Prefix=self._prefix + "bhfile_")


class _Body:
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    @_translated()
    def read(self, size: int, /) -> bytes:
        return bytes(self._stream.read(size))

    def close(self) -> None:
        self._stream.close()


def _age(answer: dict[str, Any], moment: Any) -> float:
    """Returns the seconds that have surely passed, by the store's clock and not by this host's."""
    date = answer["ResponseMetadata"]["HTTPHeaders"].get("date")
    now = parsedate_to_datetime(date).timestamp() if date else time.time()
    return float(now - moment.timestamp() - 1)  # S3 drops fractions of a second.
