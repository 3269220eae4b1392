"""Versioned files of arrays and JSON, written atomically.

A file is an uncompressed ZIP archive. Its first member, `upwell.json`, holds the kind, the format
version, the caller's JSON and each array's type; every other member is one array's little-endian bytes.
"""

import json
import os
import secrets
import shutil
import sys
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from upwell.errors import InputError

_MANIFEST = "upwell.json"
_FIRST_NAME_AT = 30  # where a ZIP archive names its first member

DRAFTS: set[Path] = set()
"""The unfinished files, for a process that has to end at once."""


class Stored(NamedTuple):
    version: int
    content: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once the block ends without an error, and not before."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".upwell-{secrets.token_hex(8)}.tmp")
    DRAFTS.add(draft)
    try:
        with draft.open("xb") as file:
            if target.is_file():
                shutil.copymode(target, draft)
            yield file
            settle(file)
        draft.replace(target)
        _settle_names(target.parent)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}.") from error
    finally:
        if draft.exists():
            draft.unlink()
        DRAFTS.discard(draft)


def settle(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


def _settle_names(folder: Path) -> None:
    """So that after a power cut, no later rename stands without this one. Not every system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def locked(folder: Path, holder: str, mode: int = 0o777) -> Iterator[None]:
    """Make a folder, have it to ourselves, and remove the drafts that a killed process left there."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / "lock")
    try:
        folder.mkdir(mode, parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"{folder} is in use by another {holder}. Try again when that has ended.") from None
    except OSError as error:
        raise InputError(f"{folder} cannot be used as a folder: {error.strerror}.") from error
    try:
        for draft in folder.glob(".upwell-*.tmp"):
            draft.unlink(missing_ok=True)
        yield
    finally:
        lock.release()


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Wait for other processes that are reading this file in order to replace it, so that no change is lost."""
    if sys.platform == "win32":  # no flock there
        yield
        return
    import fcntl

    while True:
        with _opened(path) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):  # or it was replaced while we waited
                yield
                return


def _opened(path: Path) -> IO[bytes]:
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from error


def write(path: Path, kind: str, version: int, content: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
    with replacing(path) as file:
        write_into(file, kind, version, content, arrays)


def write_into(
    file: IO[bytes], kind: str, version: int, content: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]
) -> None:
    arrays = {name: np.ascontiguousarray(array, array.dtype.newbyteorder("<")) for name, array in arrays.items()}
    types = {name: array.dtype.str for name, array in arrays.items()}
    manifest = {"kind": kind, "version": version, "arrays": types, "content": content}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False, separators=(",", ":")))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                member.write(array.view(np.uint8).data)


def is_stored(path: Path) -> bool:
    """Whether the file starts as ours do, even if its end is missing."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return starts_as_stored(file.read(_FIRST_NAME_AT + len(_MANIFEST)))


def starts_as_stored(data: bytes) -> bool:
    return data.startswith(b"PK") and data.startswith(_MANIFEST.encode(), _FIRST_NAME_AT)


def read(path: Path, kind: str, newest: int) -> Stored:
    with _opened(path) as file:
        if not is_stored(path):
            raise InputError(f"{path}: this is not an upwell {kind}.")
        with refusing_damage(path, kind), zipfile.ZipFile(file) as archive:
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise ValueError("a member is compressed")
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["kind"] != kind:
                raise InputError(f"{path}: this is an upwell {manifest['kind']}, not a {kind}.")
            if manifest["version"] > newest:
                raise InputError(
                    f"{path}: this {kind} has format version {manifest['version']}, which is newer than "
                    f"this upwell reads ({newest}). Upgrade upwell."
                )
            arrays = {name: np.frombuffer(archive.read(name), code).copy() for name, code in manifest["arrays"].items()}
            return Stored(manifest["version"], manifest["content"], arrays)


@contextmanager
def refusing_damage(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a damaged file makes its reader raise into one refusal."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{path}: this {kind} is truncated or damaged. Restore it, or make it again.") from error
