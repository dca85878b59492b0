"""Writing a fit's file, and opening one of any version."""

import json
import os
import secrets
import shutil
from pathlib import Path
from typing import Any

from fastols._json_fields import Fields, as_lists
from fastols._results.storage import fit_format, version_1

FORMAT = "fastols.fit"
VERSION = 3

# Version 3 only added fields, whose absence stands for what version 2 did.
_READERS = {1: version_1.read_old_fit, 2: fit_format.read_fit, 3: fit_format.read_fit}


def document_of(parts: fit_format.FitParts) -> Fields:
    return {"format": FORMAT, "version": VERSION, **fit_format.fit_document(parts)}


def write(path: str | os.PathLike[str], parts: fit_format.FitParts) -> None:
    content = json.dumps(document_of(parts), allow_nan=False, default=as_lists)
    target = Path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            file.write(content + "\n")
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


def read(path: str | os.PathLike[str]) -> fit_format.FitParts:
    try:
        fields = json.loads(Path(path).read_bytes())
    except RecursionError:
        raise ValueError(f"{path} is not a saved fastols fit: it is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"{path} is truncated, or is not a saved fastols fit: {error}") from None
    return read_document(fields, os.fspath(path))


def read_document(fields: Any, source: str) -> fit_format.FitParts:
    """Read a saved fit of any version from its parsed JSON. Errors call it by its `source`."""
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise ValueError(f"{source} is not a saved fastols fit")
    if fields.get("version") not in range(1, VERSION + 1):
        raise ValueError(
            f"{source} has format version {fields.get('version')!r}, and this fastols reads "
            f"versions up to {VERSION}. A newer file needs a newer fastols"
        )
    try:
        return _READERS[fields["version"]](fields)
    except (KeyError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{source} is a damaged fastols fit: {cause}") from None
