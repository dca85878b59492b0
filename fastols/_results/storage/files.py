"""Writing the file of a fit or an accumulator, and opening one of any version."""

import json
import os
import secrets
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from fastols._json_fields import Fields, as_lists
from fastols._results.storage.accumulator_format import (
    AccumulatorParts,
    accumulator_document,
    read_accumulator,
)
from fastols._results.storage.fit_format import FitParts, fit_document, read_fit
from fastols._results.storage.version_1 import read_old_fit

VERSION = 3

File = str | os.PathLike[str] | IO[Any]
Parts = FitParts | AccumulatorParts

# Version 3 only added fields to a fit, whose absence stands for what version 2 did.
_READERS: dict[str, dict[int, Callable[[Fields], Parts]]] = {
    "fastols.fit": {1: read_old_fit, 2: read_fit, 3: read_fit},
    "fastols.accumulator": {3: read_accumulator},
}


def document_of(parts: Parts) -> Fields:
    if isinstance(parts, FitParts):
        return {"format": "fastols.fit", "version": VERSION, **fit_document(parts)}
    return {"format": "fastols.accumulator", "version": VERSION, **accumulator_document(parts)}


def _replace_file(path: str | os.PathLike[str], content: str) -> None:
    """Write beside the file and rename, so that it is never left half written."""
    target = Path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        error.filename = os.fspath(path)  # not the draft's name
        error.filename2 = None
        raise
    finally:
        draft.unlink(missing_ok=True)


def write(file: Any, parts: Parts) -> None:
    content = json.dumps(document_of(parts), allow_nan=False, default=as_lists) + "\n"
    if isinstance(file, str | os.PathLike) or not hasattr(file, "write"):
        _replace_file(file, content)
    else:
        file.write(content if hasattr(file, "encoding") else content.encode())


def read(file: Any) -> Parts:
    is_path = isinstance(file, str | os.PathLike) or not hasattr(file, "read")
    source = os.fspath(file) if is_path else str(getattr(file, "name", "the file"))
    try:
        fields = json.loads(Path(file).read_bytes() if is_path else file.read())
    except RecursionError:
        raise ValueError(f"{source} is not a saved fastols fit: it is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"{source} is truncated, or is not a saved fastols fit: {error}") from None
    return read_document(fields, source)


def read_document(fields: Any, source: str) -> Any:
    """The `Parts` in parsed JSON of any version. Errors call it by its `source`."""
    if not isinstance(fields, dict) or fields.get("format") not in tuple(_READERS):
        raise ValueError(f"{source} is not a saved fastols fit")
    readers = _READERS[fields["format"]]
    if fields.get("version") not in tuple(readers):
        raise ValueError(
            f"{source} has format version {fields.get('version')!r}, and this fastols reads "
            f"versions up to {VERSION}. A newer file needs a newer fastols"
        )
    try:
        return readers[fields["version"]](fields)
    except (KeyError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        kind = fields["format"].replace(".", " ")
        raise ValueError(f"{source} is a damaged {kind}: {cause}") from None
