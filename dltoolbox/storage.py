"""Models as versioned HDF5, with checksums and no pickle."""

import io
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .defaults import default, is_set
from .structs import Struct, items, to_host, with_defaults

FORMAT, VERSION = "dltoolbox", 2
PathLike = str | os.PathLike[str]


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """A scratch path with the same ending, which becomes `path` only if the block succeeds."""
    path = Path(path)
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}; create it first")
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def _is_sparse(a: Any) -> bool | np.bool_:
    """Whether `a` is a matrix that is stored as a bit for each element, and the values that are not zero."""
    return isinstance(a, np.ndarray) and a.ndim == 2 and (a.dtype == bool or 2 * np.count_nonzero(a != 0) < a.size)


def _dense(shape: list[int], bits: np.ndarray, values: np.ndarray | None) -> np.ndarray:
    nonzero = np.unpackbits(bits, count=shape[0] * shape[1]).view(bool).reshape(shape)
    if values is None:
        return nonzero
    a = np.zeros(shape, values.dtype)
    a[nonzero] = values
    return a


def _write(parent: Any, name: str, value: Any) -> None:
    if not is_set(value):
        _write(parent, name, str(value) if isinstance(value, str) else float(value))
        parent[name].attrs["default"] = value.factor
    elif isinstance(value, list) and value and all(type(item) is type(value[0]) in (int, float) for item in value):
        parent.create_dataset(name, data=value, fletcher32=True).attrs["type"] = np.bytes_("list")
    elif _is_sparse(value):
        nonzero = value != 0
        parts = {
            "shape": list(value.shape),
            "bits": np.packbits(nonzero),
            "values": None if value.dtype == bool else value[nonzero],
        }
        _write(parent, name, parts)
        parent[name].attrs["type"] = np.bytes_("sparse")
    elif isinstance(value, np.ndarray) and value.ndim:
        rows = max(1, min(len(value), (1 << 18) * len(value) // max(value.size, 1)))
        layout = {"chunks": (rows, *value.shape[1:]), "fletcher32": True} if value.size else {}
        parent.create_dataset(name, data=value, **layout)
    elif isinstance(value, Struct | dict | list | tuple | None):
        group = parent.create_group(name, track_order=True)
        group.attrs["type"] = np.bytes_("tuple" if isinstance(value, tuple) else type(value).__name__)
        if isinstance(value, Struct):
            value = items(value)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value or ()):
            if isinstance(value, dict) and (not isinstance(key, str) or "/" in key or key in ("", ".")):
                raise TypeError(f"cannot save the key {key!r}: use strings without slashes")
            _write(group, str(key), item)
    elif isinstance(value, str):
        _write(parent, name, np.frombuffer(value.encode(), np.uint8))
        parent[name].attrs["type"] = np.bytes_("str")
    elif isinstance(value, int | float | np.generic | np.ndarray):
        _write(parent, name, np.reshape(value, 1))
        parent[name].attrs["type"] = np.bytes_("scalar")
    else:
        raise TypeError(f"cannot save {name}, a {type(value).__name__}: use arrays, numbers and strings")


def _read(node: Any, build: Callable[[str, dict[str, Any]], Struct]) -> Any:
    kind = node.attrs.get("type", b"array").decode()
    if hasattr(node, "dtype"):
        a = node[()]
        value = a if kind == "array" else a.tobytes().decode() if kind == "str" else _plain(a, kind)
        return default(value, float(node.attrs["default"])) if "default" in node.attrs else value
    values = {key: _read(child, build) for key, child in node.items()}
    if kind == "sparse":
        return _dense(**values)
    if kind in ("list", "tuple"):
        sequence = [values[str(i)] for i in range(len(values))]
        return sequence if kind == "list" else tuple(sequence)
    return None if kind == "NoneType" else values if kind == "dict" else build(kind, values)


def _struct(version: int, kind: str, values: dict[str, Any]) -> Struct:
    cls = {cls.__name__: cls for cls in Struct.__subclasses__()}[kind]
    if version == 1:
        if kind == "CNN":
            pairs = values.pop("moments")
            values |= {"vW": [first for first, _ in pairs], "sW": [second for _, second in pairs]}
        if kind == "NN" and values["optimizer"] == "adamw":
            del values["momentum"]  # AdamW did not read it.
        values = with_defaults(cls, values)
    return cls(**values)


def _plain(a: np.ndarray, kind: str) -> Any:
    return a.item() if kind == "scalar" else a.tolist()


def save(model: Any, path: PathLike) -> None:
    """Write a model, or dicts and lists of models, arrays, numbers and strings, replacing `path` atomically."""
    import h5py

    # In memory first: HDF5 does not survive a write that fails, as on a full disk.
    with h5py.File(image := io.BytesIO(), "w", libver="v110") as file:
        file.attrs.update(format=np.bytes_(FORMAT), version=VERSION)
        _write(file, "model", to_host(model))
    with atomic_path(path) as scratch:
        scratch.write_bytes(image.getbuffer())


def load(path: PathLike) -> Any:
    """Read what `save` wrote."""
    import h5py

    if not Path(path).is_file():
        raise FileNotFoundError(f"{path}: no such file; check the path")
    with Path(path).open("rb") as raw:
        try:
            with h5py.File(raw, "r") as file:
                ours, version = file.attrs.get("format") == FORMAT.encode(), file.attrs.get("version", 0)
                if ours and version <= VERSION:
                    return _read(file["model"], partial(_struct, version))
        except (OSError, KeyError, RuntimeError, TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"{path} is damaged, or is no saved model: copy or train it again") from error
    if ours:
        raise ValueError(f"{path} has format {version}, and this release reads up to {VERSION}: upgrade it")
    raise ValueError(f"{path} is HDF5, but no saved model: give a file that save() or dedis train wrote")
