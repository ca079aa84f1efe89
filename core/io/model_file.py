"""The model file: a numpy archive with a versioned JSON header, read without pickle. See docs/model-format.md."""

from __future__ import annotations

import json
import math
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..estimators.model import FORMAT_VERSION
from ..runtime.errors import LimitError, ModelError
from ..runtime.limits import MAX_MODEL_BYTES
from .output.drafts import write_errors

FORMAT = "thematica-model"
MAX_ARRAYS = 1_000
MAX_HEADER_BYTES = 2**26
READ_FAULTS = (OSError, EOFError, ValueError, TypeError, KeyError, RuntimeError, zipfile.BadZipFile, zlib.error)


def write_model_file(draft: Path, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    size = sum(array.nbytes for array in arrays.values())
    if size > MAX_MODEL_BYTES:
        raise _too_large(draft, size)
    text = json.dumps({"format": FORMAT, **header}, allow_nan=False)
    members: dict[str, Any] = {"header": np.frombuffer(text.encode(), np.uint8), **arrays}
    with write_errors(draft), draft.open("wb") as file:
        np.savez_compressed(file, **members)


def as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist()
    return [as_json(item) for item in value] if isinstance(value, (list, tuple)) else value


def read_model_file(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    if not path.is_file():
        raise ModelError(f"There is no model file '{path}'. Check the path.")
    try:
        with zipfile.ZipFile(path) as archive:
            members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
            size = sum(member.file_size for member in members.values())
            if size > MAX_MODEL_BYTES + MAX_HEADER_BYTES:
                raise _too_large(path, size)
            if "header" not in members or members["header"].file_size > MAX_HEADER_BYTES or len(members) > MAX_ARRAYS:
                raise ValueError("it is not a Thematica model")
            header = json.loads(_read_array(archive, members.pop("header")).tobytes())
            _check_version(header, path)
            return header, {name: _read_array(archive, member) for name, member in members.items()}
    except (ModelError, LimitError):
        raise
    except READ_FAULTS as cause:
        raise damaged_model(path, cause) from cause


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    """numpy allocates whatever shape a header claims, so that is checked against the data first."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("it is compressed in an unknown way")
    with archive.open(member) as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize != member.file_size - file.tell():
            raise ValueError(f"'{member.filename}' is not a plain array of its stated size")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)


def _check_version(header: Any, path: Path) -> None:
    if not isinstance(header, dict) or header.get("format") != FORMAT or header["version"] < 1:
        raise ValueError("it is not a Thematica model")
    if header["version"] > FORMAT_VERSION:
        raise ModelError(
            f"'{path.name}' has model format {header['version']}, and this release reads up to {FORMAT_VERSION}. "
            "Update Thematica."
        )


def damaged_model(path: Path, cause: Exception) -> ModelError:
    reason = f"{cause} is missing" if isinstance(cause, KeyError) else str(cause).rstrip(".")
    return ModelError(
        f"'{path.name}' is damaged or is not a Thematica model ({reason}). Choose a classifier's Model output, "
        "or train it again."
    )


def _too_large(path: Path, size: int) -> LimitError:
    return LimitError(
        f"The model '{path.name}' takes {size / 2**20:,.0f} MB, and the limit is {MAX_MODEL_BYTES // 2**20:,} MB. "
        "Train with fewer bands, samples or trees."
    )
