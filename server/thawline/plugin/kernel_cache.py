"""A disk cache for Numba that is keyed by everything a kernel was compiled from.

Numba's own looks only at the kernel's file, so it misses an edit to a callee or a constant in
another. It also mixes builds with and without bounds checks, and raises if it cannot write.
"""

import dis
import glob
import hashlib
import os
import pickle
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import caching, compiler, serialize

_LIBRARIES = {"numba", "llvmlite", "numpy", "scipy", *sys.stdlib_module_names} - {"__main__"}


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """One file for each signature, named by its hashes, so that processes need no shared index."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        name = "-".join(self._name(signature, context.codegen()))
        for folder in self._folders():
            with suppress(OSError, EOFError, pickle.UnpicklingError):  # absent, or cut short
                parts = pickle.loads((folder / name).read_bytes())
                return compiler.CompileResult._rebuild(context, *parts)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals or result.lifted or " at 0x" in str(signature):
            return  # it holds addresses in this process
        build, source, _ = name = self._name(signature, result.codegen)
        for folder in self._folders(create=True):
            with suppress(OSError):
                for old in folder.glob(f"{glob.escape(build)}-*.nbc"):
                    if not old.name.startswith(f"{build}-{source}-"):
                        old.unlink(missing_ok=True)
                _write(folder / "-".join(name), serialize.dumps(result._reduce()))
                return

    def _name(self, signature: Any, codegen: Any) -> tuple[str, str, str]:
        function, config = self._kernel.py_func, numba.config
        build = sys.implementation.cache_tag, codegen.magic_tuple(), config.BOUNDSCHECK, config.OPT
        source = numba.__version__, np.__version__, _describe(self._kernel, [])
        arguments = _describe(tuple(getattr(signature, "args", signature)), [])
        name = f"{function.__module__}.{function.__name__}.{_hash(build)}"
        return name, _hash(source), f"{_hash(arguments)}.nbc"

    def _folders(self, create: bool = False) -> Iterator[Path]:
        if numba.config.CACHE_DIR:
            yield Path(numba.config.CACHE_DIR)
        elif (source := Path(self._kernel.py_func.__code__.co_filename)).is_file():
            yield source.with_name("__pycache__")
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
        # Loading a kernel runs its code, so these must be folders that nobody else can write to.
        for parent in home, os.environ.get("TMPDIR") or "/tmp":
            folder = Path(parent, f"thawline-kernels-{os.geteuid()}")
            if folder.is_absolute() and _is_private(folder, create):
                yield folder


def _is_private(folder: Path, create: bool) -> bool:
    try:
        if create:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        found = folder.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid() and not found.st_mode & 0o22


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as drafts:
        Path(drafts, path.name).write_bytes(data)
        Path(drafts, path.name).replace(path)


def _hash(description: object) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()[:16]


def _describe(value: Any, seen: list[FunctionType]) -> object:
    """All that Numba may take from a value, in a form whose `repr` is the same in any process."""
    if isinstance(value, numba.core.dispatcher.Dispatcher):
        return _describe((value.targetoptions, value.locals, value.py_func), seen)
    if isinstance(value, numba.types.Type):  # a named tuple's name leaves out its fields
        members = value.types if isinstance(value, numba.types.BaseTuple) else ()
        return str(value), getattr(value, "fields", None), _describe(tuple(members), seen)
    if isinstance(value, np.ndarray):
        return value.dtype.descr, value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, tuple | list):
        return getattr(value, "_fields", None), [_describe(each, seen) for each in value]
    if isinstance(value, set | frozenset | dict):
        entries = sorted(value.items() if isinstance(value, dict) else value, key=repr)
        return _describe(entries, seen)
    if isinstance(value, CodeType):
        counts = value.co_argcount, value.co_kwonlyargcount, value.co_flags
        names = value.co_names, value.co_varnames
        constants = _describe(value.co_consts, seen)
        return value.co_code, value.co_exceptiontable, counts, names, constants
    if isinstance(value, ModuleType):
        return value.__name__
    if hasattr(value, "__wrapped__"):  # an intrinsic or a ufunc
        return _describe(value.__wrapped__, seen)
    if isinstance(value, type):
        members = list(value) if issubclass(value, Enum) else getattr(value, "_field_defaults", ())
        return repr(value), getattr(value, "_fields", None), _describe(members, seen)
    if callable(value) and _is_library(getattr(value, "__module__", None) or ""):
        return value.__module__, getattr(value, "__qualname__", None) or repr(value)
    if isinstance(value, FunctionType):
        if value in seen:
            return seen.index(value)
        seen.append(value)
        return _describe((value.__code__, value.__defaults__, list(_references(value))), seen)
    return type(value).__name__, repr(value)


def _references(function: FunctionType) -> Iterator[Any]:
    """The globals, closure variables and module attributes that it reads."""
    loaded, attributes = _names(function.__code__)
    values = [function.__globals__.get(name) for name in loaded]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    modules = set()
    for value in values:  # which grows
        yield value
        if isinstance(value, ModuleType) and not (value in modules or _is_library(value.__name__)):
            modules.add(value)
            values += [vars(value)[name] for name in attributes if name in vars(value)]


@cache
def _names(code: CodeType) -> tuple[list[str], list[str]]:
    """The globals that it and its inner functions load, and every name that they use."""
    loaded = {each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"}
    used = set(code.co_names)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            loaded.update(_names(inner)[0])
            used.update(_names(inner)[1])
    return sorted(loaded), sorted(used)


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES
