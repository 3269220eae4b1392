"""Parquet on Spark's file systems. A result appears whole or not at all."""

import os
import uuid
from collections.abc import Iterable, Sequence
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.sql import DataFrame, SparkSession

from upwell.errors import InputError

_MARK = "_UPWELL"


def parquet_at(session: SparkSession, paths: Sequence[str]) -> DataFrame:
    try:
        return session.read.option("mergeSchema", "true").parquet(*map(os.path.expanduser, paths))
    except Py4JJavaError as error:
        if "CANNOT_READ_FILE_FOOTER" not in str(error):
            raise
        raise InputError(f"{', '.join(paths)}: Spark reads Parquet, and this is another format, or damaged.") from error


def write(frame: DataFrame, path: str | os.PathLike[str]) -> None:
    """Write Parquet under a hidden name, and then rename it. An earlier result stays until the new one is whole."""
    session = frame.sparkSession
    files, target = check_target(session, path)
    name = f"{target.getName()}.{uuid.uuid4().hex[:8]}"
    draft, old = (_path(session, target.getParent(), f"_{name}.{ending}") for ending in ("unfinished", "replaced"))
    try:
        frame.write.parquet(draft.toString())
        files.create(_path(session, draft, _MARK)).close()
        replacing = files.exists(target)
        if (replacing and not files.rename(target, old)) or not files.rename(draft, target):
            if replacing and not files.exists(target):
                files.rename(old, target)
            raise OSError(f"{path}: the finished result could not be moved there.")
        files.delete(old, True)
    finally:
        files.delete(draft, True)


def check_target(session: SparkSession, path: str | os.PathLike[str], inputs: Iterable[str] = ()) -> tuple[Any, Any]:
    """The file system and the full path. Only an earlier result is replaced, since a folder may hold anything."""
    files, target = _located(session, path)
    if any(f"{_located(session, source)[1]}/".startswith(f"{target}/") for source in inputs):
        raise InputError(f"{path} holds an input, which would be lost. Give the output another name.")
    if files.exists(target) and len(files.listStatus(target)) and not files.exists(_path(session, target, _MARK)):
        raise InputError(f"{path} exists, and is not a folder that upwell wrote. Remove it, or choose another name.")
    return files, target


def _located(session: SparkSession, path: str | os.PathLike[str]) -> tuple[Any, Any]:
    place = _path(session, os.path.expanduser(path))
    files = place.getFileSystem(session._jsparkSession.sessionState().newHadoopConf())
    return files, files.makeQualified(place)


def _path(session: SparkSession, *pieces: Any) -> Any:
    """PySpark has no file system of its own, so this is Hadoop's, as Spark's writers use."""
    jvm: Any = session._jvm
    return jvm.org.apache.hadoop.fs.Path(*pieces)
