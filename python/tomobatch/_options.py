"""From keywords to options of the core, by the tables that also check a job. Those tables write the docstrings too."""

import numbers
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from . import _core

Documented = TypeVar("Documented", bound=Callable[..., Any])

STAGES = ("fbp", "sirt", "cgls", "tv", "equalize")
# An earlier result's map is a file, and no array.
TAKES_ARRAY = {
    table: {key.name: key.takes_array for key in _core.keys(table) if key.name != "map"}
    for table in ("geometry", *STAGES)
}
LARGEST = float(np.finfo(np.float32).max)


def require_known(table: str, keywords: Mapping[str, object]) -> None:
    for key in keywords:
        if key not in TAKES_ARRAY[table]:
            raise TypeError(f"{table} has no keyword '{key}'. It takes {', '.join(TAKES_ARRAY[table])}")


def plain_option(key: str, value: Any) -> object:
    """A word, a truth value, a float, or a list of floats."""
    own = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(own, str | bool):
        return own
    if isinstance(own, numbers.Real):
        return float(own)
    array = np.asarray(own)
    is_table = key == "vectors"
    if array.dtype.kind not in "iuf" or array.shape[1:] != ((12,) if is_table else ()) or array.ndim == 0:
        wanted = "12 numbers for each view" if is_table else "a word, a number or a list of numbers"
        raise ValueError(f"{key}: expected {wanted}, but found {textwrap.shorten(repr(value), 80)}")
    return array.astype(float).ravel().tolist()


def given_options(table: str, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out what is None, and puts the keys of a mapping after their parent's and a dot."""
    require_known(table, keywords)
    options: dict[str, Any] = {}
    for key, value in keywords.items():
        if key == "min" and (value is None or (isinstance(value, numbers.Real) and value == -np.inf)):
            options[key] = -LARGEST  # tv has a lower bound unless it is told otherwise
        elif isinstance(value, Mapping):
            options.update({f"{key}.{inner}": own for inner, own in value.items() if own is not None})
        elif value is not None and not (key == "max" and isinstance(value, numbers.Real) and value == np.inf):
            options[key] = value
    return options


def documented(table: str, **helps: str) -> Callable[[Documented], Documented]:
    """Adds the table's keys to a docstring. `helps` replace those that speak of files."""

    def describe(key: _core.Key) -> str:
        default = f" Default: {key.default}." if key.default and key.name not in helps else ""
        text = helps.get(key.name, f"{key.help}. It takes {key.expectation}")
        return textwrap.fill(f"{key.name}: {text}.{default}", 100, initial_indent="    ", subsequent_indent=" " * 8)

    def decorate(target: Documented) -> Documented:
        first, _, rest = (target.__doc__ or "").partition("\n")
        parts = [
            textwrap.fill(_core.summary(table), 100) if table not in ("geometry", "equalize") else "",
            f"{first}\n{textwrap.dedent(rest)}".strip(),
            "\n".join(["Keywords:", *(describe(key) for key in _core.keys(table) if key.name in TAKES_ARRAY[table])]),
        ]
        target.__doc__ = "\n\n".join(filter(None, parts))
        return target

    return decorate
