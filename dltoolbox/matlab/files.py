"""``.mat`` files as plain Python: a struct is a dict, a cell array a list, and a matrix keeps all its axes."""

import warnings
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ..storage import PathLike, atomic_path


def _plain(a: Any) -> Any:
    """From the form that SciPy gives a v7 file's variables, and mat-io a v7.3 file's."""
    if type(a).__name__ == "MatlabCanonicalEmpty":  # A cell or a field that was never assigned.
        return np.zeros((0, 0))
    if hasattr(a, "toarray"):  # SciPy does not say which sparse matrices are logical, so all become doubles.
        return _plain(a.toarray()).astype(float)
    if not isinstance(a, np.ndarray):
        return a
    if a.dtype.names:
        structs = [{name: _plain(item[name]) for name in a.dtype.names} for item in a.ravel("F")]
        return structs[0] if len(structs) == 1 else structs
    if a.dtype == object:
        fieldless = a.size == 1 and a.item() is None
        return {} if fieldless else [_plain(item) for item in a.ravel("F")]
    if a.dtype.kind == "c":
        raise np.exceptions.ComplexWarning
    return "\n".join(a.ravel()) if a.dtype.kind == "U" else a


def _read_v73(path: PathLike) -> dict[str, Any]:
    try:
        from matio import load_from_mat
    except ImportError as error:
        raise ImportError(
            f"{path} is a v7.3 file, which needs mat-io and Python 3.11: pip install mat-io, or save it with '-v7'"
        ) from error
    return load_from_mat(str(path))


def read(path: PathLike) -> dict[str, Any]:
    from scipy.io import matlab

    if not Path(path).is_file():
        raise FileNotFoundError(f"{path}: no such file; check the path")
    try:
        with Path(path).open("rb") as raw, warnings.catch_warnings():
            warnings.simplefilter("error", np.exceptions.ComplexWarning)
            variables = _read_v73(path) if matlab.matfile_version(raw)[0] == 2 else matlab.loadmat(raw, mat_dtype=True)
        return {name: _plain(value) for name, value in variables.items() if not name.startswith("__")}
    except np.exceptions.ComplexWarning as error:
        raise ValueError(f"{path} has complex numbers: save it without them, or use scipy.io.loadmat") from error
    except (ValueError, OSError, TypeError, LookupError, RuntimeError, zlib.error, matlab.MatReadError) as error:
        raise ValueError(f"{path} is damaged, or is no Matlab file: write it with save('-v7', ...)") from error


def _to_v7(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _to_v7(item) for name, item in value.items()}
    if isinstance(value, list):
        cell = np.empty((1, len(value)), object)
        for i, item in enumerate(value):
            cell[0, i] = _to_v7(item)
        return cell
    if isinstance(value, int | float | np.integer):
        return float(value)  # Matlab's integers would make all arithmetic with them integer.
    return np.zeros((0, 0)) if value is None else value


def write(path: PathLike, variables: dict[str, Any]) -> None:
    from scipy.io import savemat

    with atomic_path(path) as scratch, scratch.open("wb") as file:
        savemat(file, _to_v7(variables), long_field_names=True)
