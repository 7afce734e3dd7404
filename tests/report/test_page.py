import json
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import ootrain
from ootrain.cli import run
from ootrain.metrics import Scored
from ootrain.report import diagnostics
from ootrain.report.effects import feature_effects
from tests.export.models import labels_for, train_on, trained, training_rows

AWKWARD = ["<script>", "a&b", "$x$", "_東京"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = [], [], {}
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, text):
        self.texts.setdefault(self.tags[-1] if self.tags else "", set()).add(text)


@pytest.mark.parametrize(
    ("objective", "charts"),
    [
        ("binary", {"ROC", "Precision and recall", "Calibration", "Validation logloss"}),
        ("multiclass", {"ROC", "Precision and recall", "Calibration", "Validation logloss"}),
        ("regression", {"Residuals", "Residuals by prediction", "Validation rmse"}),
    ],
)
def test_the_page_stands_alone_and_names_stay_text(objective, charts, tmp_path, capsys):
    rng = np.random.default_rng(0)
    levels, numbers = rng.integers(0, 4, 600), rng.normal(size=(2, 600))
    signal = levels + numbers.sum(axis=0)
    labels = labels_for(objective, signal)
    frame = pd.DataFrame(
        {"<script>": np.array(AWKWARD)[levels], "a&b": numbers[0], "$x$": numbers[1]}
    )
    frame["y"] = np.where(labels == "low", "_東京", labels) if objective == "multiclass" else labels
    train_on(frame, tmp_path, objective=objective, holdout=0.2)
    model, data, output = (str(tmp_path / n) for n in ("model.json", "train.parquet", "r.html"))
    assert run(["report", model, "-o", output, "--data", data, "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["metrics"] == ootrain.evaluate(model, data).metrics
    page = Page(tmp_path / "r.html")
    assert page.texts["figcaption"] >= charts | {*AWKWARD[:3]}
    assert page.texts["td"] >= {*AWKWARD[:3]}
    assert page.texts["text"] >= {*AWKWARD, *(["<b>"] if objective == "multiclass" else [])}
    assert not {"script", "b", "img"} & {*page.tags}
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert "Warning" not in printed.err
    assert run(["report", model, "-o", data, "--data", data]) == 2


@pytest.mark.parametrize("objective", ["binary", "quantile"])
def test_one_row_and_no_split(objective, tmp_path):
    frame = pd.DataFrame({"x": [1, 2], "y": [0, 1]})
    model = train_on(frame, tmp_path, objective=objective, num_iterations=1)
    frame[:1].to_csv(tmp_path / "one.csv", index=False)
    result = ootrain.report(model, tmp_path / "r.html", data=tmp_path / "one.csv")
    assert (result.rows, result.charts) == (1, 1 if objective == "binary" else 3)


def test_effects_are_partial_dependence(tmp_path):
    grid = pd.DataFrame(np.indices((5, 3, 4)).reshape(3, -1).T, columns=list("abc"))
    target = np.random.default_rng(0).normal(size=len(grid))
    options = {"min_data_in_leaf": 1, "min_data_per_group": 1, "categorical": "b"}
    model = train_on(grid.assign(y=target), tmp_path, **options)
    scores = pd.Series(model.predict(grid))
    for column, effect in zip(
        model.schema.features, feature_effects(model, range(3), [0]), strict=True
    ):
        expected = scores.groupby(grid[column.name]).mean() - scores.mean()
        order = [*map(int, column.levels)] or expected.index
        np.testing.assert_allclose(effect[0, 1:], expected[order], atol=1e-12)


def test_class_curves_agree_with_scikit_learn(tmp_path_factory):
    rng, objective = (
        np.random.default_rng(0),
        trained(tmp_path_factory.getbasetemp(), "binary").objective,
    )
    raw, weights = rng.normal(size=(1, 40_000)) - 2, rng.random(40_000)
    labels = (rng.random(40_000) < objective.predict(raw)[0]).astype(float)
    scores = diagnostics.ClassScores(objective, [0])
    for part in np.array_split(np.arange(40_000), 3):
        scores.add(scores.prepare(Scored(raw[:, part], labels[part], weights[part])))
    area = roc_auc_score(labels, raw[0], sample_weight=weights)
    assert np.trapezoid(*scores.roc(0)[::-1]) == pytest.approx(area, abs=1e-4)
    recall, precision = scores.precision_recall(0)
    average = average_precision_score(labels, raw[0], sample_weight=weights)
    assert np.diff(recall) @ precision[1:] == pytest.approx(average, abs=1e-3)
    np.testing.assert_allclose(*scores.calibration(0), atol=0.04)


def test_residuals_are_sampled_from_all_rows(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(diagnostics, "SAMPLE_ROWS", 1000)
    residuals = diagnostics.Residuals(
        trained(tmp_path_factory.getbasetemp(), "regression").objective
    )
    for part in np.array_split(np.arange(50_000.0), 20):
        residuals.add(residuals.prepare(Scored(part[np.newaxis], part + 1)))
    predictions = residuals.sample()[0]
    assert len(predictions) == 1000
    assert np.abs(predictions - np.linspace(0, 50_000, 1000)).max() < 3000
    predicted, seen = residuals.calibration()
    np.testing.assert_allclose(seen - predicted, 1)


def test_other_commands_load_no_drawing_library(tmp_path):
    training_rows(50)[0].to_csv(tmp_path / "t.csv", index=False)
    code = (
        "import sys; from ootrain.cli import run;"
        "assert run(['train', 't.csv', '-o', 'm.json', '--label', 'whole']) == 0;"
        "assert not {'matplotlib', 'jinja2', 'onnx'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
