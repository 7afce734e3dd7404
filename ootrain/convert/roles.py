"""Reading the columns that have a role, and refusing values that the role cannot take."""

import numpy as np
import pyarrow as pa

from ootrain.convert.sample import mix
from ootrain.schema import Column, Role
from ootrain.tables import arrays, values
from ootrain.tables.cells import BadCell
from ootrain.tables.spellings import blank_keys, to_keys
from ootrain.tables.values import Conventions

MOST_CLASSES = 10_000
TOO_MANY_CLASSES = (
    f"a class too long, or one more than the limit of {MOST_CLASSES:,}. Is this the right --label?"
)


def role_values(role: Role, column: Column, array: pa.Array, spelt: Conventions) -> np.ndarray:
    """For every role but a categorical label, which has levels as a feature does."""
    if role == "group":
        keys = to_keys(array, column.value_type, spelt)
        _require(~np.isin(keys, blank_keys(column.value_type, spelt.null_values)), "a group")
        return mix(keys)
    if role == "time":
        dated = column.value_type == "timestamp"
        times = (values.to_microseconds if dated else values.to_integers)(array, spelt)
        _require(arrays.flags(times.is_valid()), "a time")
        return arrays.view(times, np.int64)
    numbers = values.to_numbers(array, column.value_type, spelt)
    if role == "weight":
        _require(np.isfinite(numbers) & (numbers >= 0), "a finite weight of 0 or more")
    elif role == "exposure":
        _require(np.isfinite(numbers) & (numbers > 0), "a finite exposure above 0")
    elif role == "offset":
        _require(np.isfinite(numbers), "a finite offset")
    # One NaN and one zero, so that the stored bytes do not depend on the file's format.
    numbers += 0.0
    numbers[np.isnan(numbers)] = np.nan
    return numbers


def _require(valid: np.ndarray, what: str) -> None:
    if not valid.all():
        raise BadCell(int(valid.argmin()), f"but every row needs {what}. Repair or remove the row.")
