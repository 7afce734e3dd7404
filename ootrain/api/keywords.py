"""The keywords of the Python functions, for type checkers and editors.

Written from options.py by `python -m scripts.keywords`. None stands for an option not given.
"""

import datetime
import os
from collections.abc import Sequence
from typing import Literal, TypedDict

PathLike = str | os.PathLike[str]


class _Column(TypedDict, total=False):
    label: str | None
    weight: str | None
    offset: str | None
    exposure: str | None
    group: str | None
    time: str | None
    categorical: Sequence[str] | None
    numeric: Sequence[str] | None
    ignore: Sequence[str] | None
    features: Sequence[str] | None
    max_bin: int | None
    max_categories: int | None


class _Text(TypedDict, total=False):
    delimiter: str | None
    decimal: str | None
    encoding: str | None
    null_values: Sequence[str] | None
    date_format: str | None
    skip_rows: int | None
    no_header: bool | None


class _Convert(TypedDict, total=False):
    like: PathLike | None
    append: bool | None
    overwrite: bool | None


class _Stop(TypedDict, total=False):
    time_limit: float | str | None


class _Run(TypedDict, total=False):
    memory: int | str | None
    threads: int | None
    scratch: PathLike | None


class _Learner(TypedDict, total=False):
    learner: Literal["gbdt", "forest", "linear"] | None
    objective: str | None
    positive_class: str | float | None
    num_iterations: int | None
    num_leaves: int | None
    max_depth: int | None
    learning_rate: float | None
    min_data_in_leaf: int | None
    min_sum_hessian_in_leaf: float | None
    max_delta_step: float | None
    lambda_l1: float | None
    lambda_l2: float | None
    min_gain_to_split: float | None
    feature_fraction: float | None
    feature_fraction_bynode: float | None
    cat_smooth: float | None
    cat_l2: float | None
    min_data_per_group: int | None
    max_cat_threshold: int | None
    alpha: float | None
    tweedie_variance_power: float | None
    scale_pos_weight: float | None
    monotone_constraints: Sequence[str] | None
    sample: Literal["auto", "all"] | int | None
    seed: int | None


class _Validation(TypedDict, total=False):
    valid: PathLike | Sequence[PathLike] | None
    holdout: float | None
    valid_from: str | int | datetime.date | None
    train_from: str | int | datetime.date | None
    early_stopping_rounds: int | None
    metric: Sequence[str] | None


class _Start(TypedDict, total=False):
    init_model: PathLike | None


class _Predict(TypedDict, total=False):
    keep: Sequence[str] | None
    raw: bool | None
    contributions: bool | None


class _Evaluate(TypedDict, total=False):
    metric: Sequence[str] | None


class _Fold(TypedDict, total=False):
    folds: int | None
    fold_by: Literal["group", "time"] | None


class _Search(TypedDict, total=False):
    time_limit: float | str | None
    trials: int | None


class _Export(TypedDict, total=False):
    format: Literal["lightgbm", "onnx"] | None
    nulls_as_nan: bool | None


class _Report(TypedDict, total=False):
    data: PathLike | Sequence[PathLike] | None


class ConvertKeywords(_Column, _Text, _Convert, _Stop, _Run):
    pass


class TrainKeywords(_Learner, _Validation, _Start, _Column, _Text, _Stop, _Run):
    pass


class PredictKeywords(_Predict, _Text, _Run):
    pass


class EvaluateKeywords(_Evaluate, _Text, _Run):
    pass


class InspectKeywords(_Run):
    pass


class VerifyKeywords(_Run):
    pass


class CvKeywords(_Fold, _Learner, _Validation, _Column, _Stop, _Run):
    pass


class TuneKeywords(_Search, _Fold, _Learner, _Validation, _Column, _Run):
    pass


class ExportKeywords(_Export, _Run):
    pass


class ReportKeywords(_Report, _Text, _Run):
    pass


class PlanKeywords(_Learner, _Validation, _Start, _Column, _Text, _Stop, _Run, _Convert):
    pass
