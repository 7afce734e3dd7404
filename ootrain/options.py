"""Every option, declared once. Flags, config keys, Python arguments and the docs come from here."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

Names = tuple[str, ...]


def option(default: Any, help: str, **details: Any) -> Any:
    """Details: `low` and `high` (inclusive), `above` and `below` (exclusive), `unit`."""
    return field(default=default, metadata={"help": help} | details)


@dataclass(frozen=True)
class RunOptions:
    memory: int | None = option(
        None, "Cap on peak memory, such as 2GB. Default: half of what is available.", unit="size"
    )
    threads: int | None = option(None, "Threads to use. Default: one for each core.", low=1)
    scratch: Path | None = option(None, "Folder for scratch files. Default: beside the output.")


@dataclass(frozen=True)
class TextOptions:
    """How text files are read. None means that the option was not given."""

    delimiter: str | None = option(None, "Separator of CSV fields; `tab` works.")
    decimal: str | None = option(None, "Decimal mark of CSV numbers.")
    encoding: str | None = option(None, "Encoding of CSV files. Default: UTF-8.")
    null_values: Names | None = option(None, "More spellings of a missing value.")
    date_format: str | None = option(
        None, "Format of dates that do not start with the year, such as %d/%m/%Y."
    )
    skip_rows: int = option(0, "Lines to skip above the header.", low=0)
    no_header: bool = option(False, "The files have no header: name the columns c0, c1, ...")


@dataclass(frozen=True)
class ColumnOptions:
    """None means that the option was not given, which matters on a store that exists."""

    label: str | None = option(None, "Column to predict.")
    weight: str | None = option(None, "Column of row weights.")
    offset: str | None = option(None, "Column that is added to the raw score.")
    exposure: str | None = option(None, "Column whose logarithm is added to the raw score.")
    group: str | None = option(None, "Column of a query, user or week whose rows stay together.")
    time: str | None = option(None, "Column of times, kept exactly, for splitting.")
    categorical: Names = option((), "Columns to read as categories: A,B or c14..c39.")
    numeric: Names = option((), "Columns to read as numbers.")
    ignore: Names = option((), "Columns to leave out.")
    features: Names = option((), "Use only these columns as features.")
    max_bin: int | None = option(None, "Bins for a numeric column. Default: 255.", low=2, high=4095)
    max_categories: int | None = option(
        None, "Levels kept for a categorical column. Default: 10000.", low=1, high=65535
    )


DEFAULT_MAX_BIN = 255
DEFAULT_MAX_CATEGORIES = 10_000


@dataclass(frozen=True)
class LearnerOptions:
    learner: Literal["gbdt", "forest", "linear"] = option(
        "gbdt", "Boosted trees, a random forest, or one weight for each bin."
    )
    objective: str | None = option(None, "Loss to minimise. Default: chosen from the label.")
    positive_class: str | None = option(None, "The label value that a binary model scores.")
    num_iterations: int = option(100, "Boosting rounds.", low=1)
    num_leaves: int = option(31, "Most leaves in a tree.", low=2, high=32768)
    max_depth: int = option(-1, "Deepest leaf; 0 or less for no limit.", low=-(2**31), high=2**31)
    learning_rate: float = option(0.1, "Shrinkage of each tree.", low=1e-12, high=10**6)
    min_data_in_leaf: int = option(20, "Fewest rows in a leaf.", low=0)
    min_sum_hessian_in_leaf: float = option(1e-3, "Smallest sum of hessians in a leaf.", low=0)
    max_delta_step: float | None = option(
        None, "Largest leaf value before shrinkage; 0 for none. Default: set by the objective."
    )
    lambda_l1: float | None = option(
        None, "L1 penalty on leaf values. Default: 0, or 5 if one of two classes is rare.", low=0
    )
    lambda_l2: float = option(0.0, "L2 penalty on leaf values.", low=0)
    min_gain_to_split: float = option(0.0, "Smallest gain worth a split.", low=0)
    feature_fraction: float = option(1.0, "Share of the features for each tree.", above=0, high=1)
    feature_fraction_bynode: float | None = option(
        None, "Share of the features for each split. Default: set by the learner.", above=0, high=1
    )
    cat_smooth: float = option(10.0, "Smoothing of the order of categories.", low=0)
    cat_l2: float = option(10.0, "Extra L2 penalty in categorical splits.", low=0)
    min_data_per_group: int = option(100, "Fewest rows in a set of categories.", low=1)
    max_cat_threshold: int = option(32, "Most categories in the set of a split.", low=1)
    alpha: float | None = option(
        None, "The quantile to predict, or where huber turns linear. Default: 0.9.", above=0
    )
    tweedie_variance_power: float | None = option(
        None, "From 1, like poisson, towards 2, like gamma. Default: 1.5.", low=1, below=2
    )
    scale_pos_weight: float | None = option(
        None, "Weight of the positive class in a binary loss. Default: 1.", low=1e-9, high=1e9
    )
    monotone_constraints: Names = option(
        (), "Numeric features that may only raise or lower the score: age=+1,price=-1."
    )
    sample: Literal["auto", "all"] | int = option(
        "auto", "Rows that trees grow on: auto, all or a number."
    )
    seed: int = option(0, "Seed of every random choice.", low=0, high=2**63 - 1)


# Where a learner's defaults differ from those above.
LEARNER_DEFAULTS: dict[str, dict[str, Any]] = {
    "forest": {"num_leaves": 2048, "min_data_in_leaf": 5},
    "linear": {"num_iterations": 500, "lambda_l2": 1.0},
}


@dataclass(frozen=True)
class ValidationOptions:
    valid: Names = option((), "Validation data: a store, or tables.", unit="paths")
    holdout: float | None = option(None, "Share of the rows to validate on.", above=0, below=1)
    valid_from: str | None = option(None, "Validate on the rows from this --time on.")
    train_from: str | None = option(None, "Leave out the rows before this --time.")
    early_stopping_rounds: int | None = option(
        None, "Stop when the first metric has not improved for this many rounds.", low=1
    )
    metric: Names = option((), "Metrics to report. Default: those of the objective.")


@dataclass(frozen=True)
class ConvertOptions:
    like: Path | None = option(None, "Reuse the columns and bins of this store or model.")
    append: bool = option(False, "Add the files that the store does not have yet.")
    overwrite: bool = option(False, "Replace the store if it exists.")


@dataclass(frozen=True)
class StartOptions:
    init_model: Path | None = option(None, "Add --num-iterations more rounds to this model.")


@dataclass(frozen=True)
class StopOptions:
    time_limit: float | None = option(
        None, "Save a checkpoint and exit 75 after this long: 90m, 8h.", unit="duration", above=0
    )


@dataclass(frozen=True)
class PredictOptions:
    keep: Names = option((), "Columns of the tables to copy through, unchanged.")
    raw: bool = option(False, "Write raw scores, before the objective's link function.")
    contributions: bool = option(
        False, "Add each feature's share of the raw score (exact TreeSHAP), and the bias."
    )


@dataclass(frozen=True)
class EvaluateOptions:
    metric: Names = option((), "Metrics to report. Default: those of the objective.")


@dataclass(frozen=True)
class ExportOptions:
    format: Literal["lightgbm", "onnx"] | None = option(
        None, "Format to write. Default: onnx if OUT ends in .onnx, and otherwise lightgbm."
    )
    nulls_as_nan: bool = option(
        False, "For lightgbm: your serving code turns numeric --null-values into NaN."
    )


@dataclass(frozen=True)
class ReportOptions:
    data: Names = option((), "Labelled tables, or a store, to judge the model on.", unit="paths")


@dataclass(frozen=True)
class FoldOptions:
    folds: int = option(5, "Folds to divide the rows into.", low=2, high=100)
    fold_by: Literal["group", "time"] | None = option(
        None, "On a store with both --group and --time, heed only one. Default: both."
    )


@dataclass(frozen=True)
class SearchOptions:
    time_limit: float | None = option(
        None, "Search for this long, then exit 0: 5m, 8h.", unit="duration", above=0
    )
    trials: int | None = option(
        None, "Settings to try. Default: as many as --time-limit allows, or else 40.", low=1
    )


# The groups of options that each command, and the Python function of its name, takes.
COMMAND_OPTIONS: dict[str, tuple[type, ...]] = {
    "convert": (ColumnOptions, TextOptions, ConvertOptions, StopOptions, RunOptions),
    "train": (
        LearnerOptions,
        ValidationOptions,
        StartOptions,
        ColumnOptions,
        TextOptions,
        StopOptions,
        RunOptions,
    ),
    "predict": (PredictOptions, TextOptions, RunOptions),
    "evaluate": (EvaluateOptions, TextOptions, RunOptions),
    "inspect": (RunOptions,),
    "verify": (RunOptions,),
    "cv": (FoldOptions, LearnerOptions, ValidationOptions, ColumnOptions, StopOptions, RunOptions),
    "tune": (
        SearchOptions,
        FoldOptions,
        LearnerOptions,
        ValidationOptions,
        ColumnOptions,
        RunOptions,
    ),
    "export": (ExportOptions, RunOptions),
    "report": (ReportOptions, TextOptions, RunOptions),
}
COMMAND_OPTIONS["plan"] = tuple(
    dict.fromkeys(COMMAND_OPTIONS["train"] + COMMAND_OPTIONS["convert"])
)
