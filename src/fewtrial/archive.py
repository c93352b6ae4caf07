"""The file format: a NumPy .npz of plain arrays, with JSON metadata, a format version and a checksum."""

import codecs
import csv
import hashlib
import io
import json
import os
import secrets
import shutil
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

FORMAT_VERSION = 2
MAX_BYTES = 2**31  # of all arrays, unpacked
MAX_METADATA = 2**22  # characters

PathLike = str | os.PathLike[str]
Arrays = dict[str, NDArray[Any]]


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only once it is whole and on the disk."""
    target = check_writable(path)
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def check_writable(path: PathLike) -> Path:
    """Resolve a path to be written. Call this before long work, so that a typo does not lose the result."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is a folder or a device, not a file")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"Cannot write {path}: the folder {target.parent} is read-only")
    return target


class CsvLog:
    """A CSV file to append rows to. One that holds anything but these columns is refused, and left as it is."""

    def __init__(self, path: PathLike, header: list[str]) -> None:
        csv.writer(text := io.StringIO()).writerow(header)
        lead = text.getvalue()
        if os.path.isfile(path) and os.path.getsize(path):
            expected = lead.encode(errors="replace").removesuffix(b"\r\n")
            with open(path, "rb") as file:
                start = file.read(len(expected) + 4).removeprefix(codecs.BOM_UTF8)
                if start[: len(expected) + 1].rstrip(b"\r\n") != expected:
                    raise ValueError(f"{path} already holds other columns than {header}; name a new log")
                file.seek(-1, os.SEEK_END)
                lead = "" if file.read() == b"\n" else "\r\n"  # a kill may have cut the last row short
        self._file = open(path, "a", newline="", encoding="utf-8", errors="replace", buffering=1)  # noqa: SIM115
        self._writer = csv.writer(self._file)
        self._file.write(lead)

    def write(self, row: Iterable[Any]) -> None:
        self._writer.writerow(row)

    def close(self) -> None:
        self._file.close()


def _checksum(metadata: Mapping[str, Any], arrays: Arrays) -> str:
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype.descr}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def write(path: PathLike, kind: str, metadata: Mapping[str, Any], arrays: Arrays) -> None:
    """Save atomically to exactly `path`. `kind` is the public name of the class that can read it."""
    if sum(array.nbytes for array in arrays.values()) > MAX_BYTES:
        raise ValueError(f"Cannot save {path}: the limit is {MAX_BYTES >> 30} GiB of arrays")
    header = {**metadata, "format": "fewtrial", "format_version": FORMAT_VERSION, "kind": kind}
    header = json.loads(json.dumps(header))
    text = json.dumps(header | {"checksum": _checksum(header, arrays)})
    if len(text) > MAX_METADATA:
        raise ValueError(f"Cannot save {path}: the limit is {MAX_METADATA:,} characters of notes and options")
    members: dict[str, Any] = {"metadata": np.array(text), **arrays}
    with replacing(path) as file:
        np.savez_compressed(file, **members)


def _unpack(file: IO[bytes]) -> Arrays:
    """Every member of an .npz file, in no more memory than the limits allow."""
    arrays = {}
    with zipfile.ZipFile(file) as members:
        if sum(member.file_size for member in members.infolist()) > MAX_BYTES + 8 * MAX_METADATA:
            raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES >> 30} GiB")
        for member in members.infolist():
            # With other methods, zipfile unpacks past the size that a member states.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("it is compressed by another method than deflate")
            with members.open(member) as stream:
                array = np.lib.format.read_array(stream, allow_pickle=False)
            # An array of no bytes could claim any shape, and loaders allocate by shapes.
            if not array.nbytes:
                raise ValueError(f"{member.filename} is empty")
            arrays[member.filename.removesuffix(".npy")] = array
    return arrays


def read(path: PathLike) -> tuple[dict[str, Any], Arrays]:
    """The metadata and arrays of a file, or a ValueError that says what is wrong with it."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise OSError(f"Cannot read {path}: it is a folder, a pipe or a device, not a file")
    with open(path, "rb") as file:
        try:
            arrays = _unpack(file)
            if "metadata" not in arrays or arrays["metadata"].nbytes > 4 * MAX_METADATA:
                raise ValueError("it has no usable metadata")
            metadata = json.loads(arrays.pop("metadata").item())
            version, checksum = int(metadata["format_version"]), metadata.pop("checksum", None)
            intact = checksum == _checksum(metadata, arrays)
        except Exception as error:  # zipfile, zlib, NumPy and json each raise many kinds on damaged bytes
            raise ValueError(f"{path} is not a fewtrial file, or is damaged: {error}") from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has the newer format version {version}; this fewtrial reads up to {FORMAT_VERSION}. "
            "Upgrade fewtrial to open it."
        )
    if not intact:
        raise ValueError(f"{path} is damaged or was altered: its checksum does not match")
    return metadata, arrays


def flatten(state: Any, prefix: str = "", skip: Collection[str] = ()) -> Arrays:
    """The arrays of a NamedTuple, and of those nested in it, by dotted name. Fields in `skip` are left out."""
    arrays: Arrays = {}
    for name, value in state._asdict().items():
        if name in skip:
            continue
        if isinstance(value, np.ndarray):
            arrays[prefix + name] = value
        elif hasattr(value, "_asdict"):
            arrays |= flatten(value, f"{prefix}{name}.", skip)
    return arrays


def require_alike(targets: Arrays, stored: Arrays, free_axes: int = 0) -> None:
    """Refuse stored arrays of another type or shape. Each may have another length along `free_axes` axes."""
    for name, target in targets.items():
        if name not in stored:
            raise ValueError(f"the array {name!r} is missing")
        source = stored[name]
        same_kind = source.dtype == target.dtype and source.ndim == target.ndim
        if not same_kind or np.not_equal(source.shape, target.shape).sum() > free_axes:
            raise ValueError(
                f"the array {name!r} is {source.dtype}{source.shape}, not {target.dtype}{target.shape}"
            )


def fill(targets: Arrays, stored: Arrays) -> None:
    """Copy stored arrays into freshly allocated ones. Kernels check no bounds, so every shape must match."""
    require_alike(targets, stored)
    for name, target in targets.items():
        if target.dtype.kind == "f" and np.isnan(stored[name]).any():
            raise ValueError(f"the array {name!r} holds NaN")
        target[...] = stored[name]


def require_range(name: str, values: Any, low: float, high: float) -> None:
    """Refuse stored counts or indices outside [low, high], which would send a kernel out of bounds."""
    if not np.all((low <= values) & (values <= high)):
        raise ValueError(f"{name} lies outside {low} to {high}")


def require_shapes(dtype: Any, **groups: tuple[list[NDArray[Any]], tuple[int, ...]]) -> None:
    """Refuse loaded arrays that are not of this type, and of the shape beside them."""
    for name, (arrays, shape) in groups.items():
        if any(array.shape != shape or array.dtype != dtype for array in arrays):
            raise ValueError(f"the array {name!r} is not {np.dtype(dtype)}{shape}")
