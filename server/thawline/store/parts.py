"""One strategy's state as a folder of checksummed files. Nothing is pickled."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from errno import EDQUOT, ENOSPC
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote

import numpy as np
from scipy import sparse
from zlib_ng.zlib_ng import crc32  # zlib's own values, about three times as fast

from thawline.domain.errors import ThawlineError
from thawline.domain.model import State
from thawline.store.database import DiskFull

_INDEX = "index.json"
_CSR_ARRAYS = "data", "indices", "indptr"


class UnusableModel(ThawlineError):
    pass


def save_part(staging: Path, name: str, state: State) -> None:
    """The part appears whole or not at all, in place of an earlier one."""
    folder = part_folder(staging, name)
    with scratch_folder(staging) as draft:
        index = {
            key: _save(draft / str(n), key, value) for n, (key, value) in enumerate(state.items())
        }
        write_json(draft / _INDEX, index)
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)


def load_part(staging: Path, name: str) -> dict[str, Any]:
    """Arrays are read-only views of mapped files. A sparse matrix comes back as a `csr_array`."""
    folder = part_folder(staging, name)
    try:
        index = parse_json((folder / _INDEX).read_bytes(), folder / _INDEX)
        return {key: _load(folder, entry) for key, entry in index.items()}
    except FileNotFoundError as error:
        raise UnusableModel(f"the model file {error.filename} is missing") from None


def part_folder(version: Path, name: str) -> Path:
    # The checksum keeps apart names that differ only in case, or after the cut.
    return version / f"{quote(name, safe='')[:80]}-{crc32(name.encode()):08x}"


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A folder that is removed afterwards, unless it has been renamed."""
    folder = parent / f".{secrets.token_hex(8)}"
    try:
        folder.mkdir(parents=True)
        yield folder
    except OSError as error:
        if error.errno in (ENOSPC, EDQUOT):
            raise DiskFull(parent) from None
        raise
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def write_json(file: Path, content: object) -> None:
    body = json.dumps(content, default=_plain).encode()
    file.write_bytes(b'{"crc32":"%08x","content":%b}' % (crc32(body), body))


def parse_json(text: bytes, source: object) -> Any:
    head, _, body = text.removesuffix(b"}").partition(b',"content":')
    if head != b'{"crc32":"%08x"' % crc32(body):
        raise UnusableModel(f"the model file {source} is damaged")
    return json.loads(body)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _plain(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a state holds arrays, bytes and JSON, not a nested {type(value).__name__}")


def _save(stem: Path, key: str, value: Any) -> dict[str, Any]:
    if sparse.issparse(value):
        matrix = sparse.csr_array(value)
        if not matrix.has_canonical_format:  # SciPy would sort it in place, which a map forbids
            matrix = matrix.copy()
            matrix.sum_duplicates()
        arrays = [_save(Path(f"{stem}-{name}"), key, getattr(matrix, name)) for name in _CSR_ARRAYS]
        return {"csr": arrays, "shape": matrix.shape}
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            raise TypeError(f"the state's {key!r} is an array of Python objects")
        file = stem.with_suffix(".npy")
        with file.open("wb") as out:
            # Given a real file, NumPy reports a full disk without its error number.
            np.save(SimpleNamespace(write=out.write), value, allow_pickle=False)
    elif isinstance(value, bytes):
        file = stem.with_suffix(".bin")
        file.write_bytes(value)
    else:
        return {"value": value}
    return {"file": file.name, "size": file.stat().st_size, "crc32": _checksum(file)}


def _load(folder: Path, entry: Mapping[str, Any]) -> Any:
    if "value" in entry:
        return entry["value"]
    if "csr" in entry:
        arrays = tuple(_load(folder, array) for array in entry["csr"])
        return sparse.csr_array(arrays, shape=tuple(entry["shape"]))
    file = folder / entry["file"]
    if (size := file.stat().st_size) != entry["size"]:
        raise UnusableModel(f"the model file {file} has {size} bytes, not {entry['size']}")
    if _checksum(file) != entry["crc32"]:
        raise UnusableModel(f"the model file {file} is damaged: its checksum is wrong")
    if file.suffix == ".bin":
        return file.read_bytes()
    return np.asarray(np.load(file, mmap_mode="r", allow_pickle=False))


def _checksum(file: Path) -> int:
    checksum = 0
    with file.open("rb") as source:
        while block := source.read(1 << 18):  # small enough to stay in the CPU's cache
            checksum = crc32(block, checksum)
    return checksum
