"""Windows' default integer, on Linux. There it has 32 bits before numpy 2, so keys and sums can overflow silently."""

import sys

import numpy as np
import pytest

CONSTRUCTORS = ("arange", "array", "asarray", "empty", "fromiter", "full", "ones", "repeat", "tile", "where", "zeros")
SUMS = ("cumprod", "cumsum", "prod", "sum")


def is_wide(value):
    """Whether an argument asks for 64 bits."""
    if isinstance(value, (list, tuple)):
        return any(map(is_wide, value))
    if isinstance(value, int):
        return not -(2**31) <= value < 2**31
    kind = value if isinstance(value, np.dtype) else getattr(value, "dtype", None)
    return value is np.int64 or (isinstance(kind, np.dtype) and kind.itemsize == 8)


def narrowing(function):
    def narrowed(*arguments, **options):
        result = function(*arguments, **options)
        is_default = getattr(result, "dtype", None) == np.int64 and not is_wide([*arguments, *options.values()])
        return result.astype(np.int32) if is_default else result

    return narrowed


class WindowsNumpy:
    """Only numpy's functions are changed, not the methods of arrays."""

    def __getattr__(self, name):
        return narrowing(getattr(np, name)) if name in (*CONSTRUCTORS, *SUMS) else getattr(np, name)


@pytest.fixture
def windows_integers(monkeypatch):
    for name, module in list(sys.modules.items()):
        if name.startswith("thematica.") and vars(module).get("np") is np:
            monkeypatch.setattr(module, "np", WindowsNumpy())
