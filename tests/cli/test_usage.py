import re
import subprocess
import sys
from pathlib import Path

import pytest

import ootrain
from ootrain.options import COMMAND_OPTIONS
from ootrain.settings import declared, flag
from scripts.faults.harness import COLUMN_OPTIONS, attempt, snapshot, succeed

MANUAL = Path(__file__).parents[2] / "docs" / "commands.md"


@pytest.mark.parametrize("command", COMMAND_OPTIONS)
def test_every_command_and_option_is_in_the_help_and_the_manual(command):
    text, manual = succeed(command, "--help").output, MANUAL.read_text()
    assert re.search(rf"Example:\s+ootrain {command} ", text)
    assert f"## {command}\n" in manual
    for name in [*declared(command), "config", "json", "quiet"]:
        assert f"{flag(name)} " in text
        assert re.search(rf"`{flag(name)}[ `]", manual), name


def test_help_loads_nothing_heavy():
    code = "import sys, ootrain.cli; ootrain.cli.run(['train', '-h']); print(*sys.modules)"
    words = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "Usage:" in words and not {"numpy", "numba", "pyarrow", "tqdm"} & {*words}


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("frobnicate", 2, "No such command"),
        ("train s.zarr", 2, "Missing option '-o'"),
        ("train s.zarr -o n.json --num-leaves many", 2, "--num-leaves takes a whole number"),
        ("train s.zarr -o -", 2, "cannot write to standard output"),
        ("train t.csv -o n.json", 2, "needs --label"),
        ("train absent.zarr -o n.json", 1, "matches absent.zarr"),
        ("train t.csv -o n.json --label clicked --objective binery", 2, "Did you mean 'binary'"),
        ("train t.csv -o n.json --label site --objective regression", 1, "holds text"),
        ("train s.zarr t.csv -o n.json", 2, "must be the only data"),
        ("train s.zarr -o no/n.json", 1, "there is no folder no"),
        ("train s.zarr -o n.json --memory 100MB", 1, "smallest that would do"),
        ("train s.zarr -o n.json --label age", 2, "was made with --label clicked"),
        ("train s.zarr -o n.json --weight age", 2, "was made without --weight"),
        ("train s.zarr -o n.json --categorical age", 2, "holds 'age' as numbers"),
        ("train s.zarr -o n.json --numeric site", 2, "holds 'site' as levels"),
        ("train s.zarr -o n.json --max-bin 999", 2, "was made with --max-bin 255"),
        ("train s.zarr -o n.json --features id,age", 2, "was made without 'id'"),
        ("train s.zarr -o n.json --ignore scor", 1, "Did you mean 'score'"),
        ("train s.zarr -o s.zarr", 2, "not a plain file"),
        ("train s.zarr -o s.zarr/zarr.json", 2, "inside the store"),
        ("train t.csv -o t.csv --label clicked", 2, "would replace the input"),
        ("train s.zarr -o t.csv --valid t.csv", 2, "would replace the input"),
        ("train s.zarr -o m.json --init-model m.json", 2, "would replace the input"),
        ("convert t.csv -o s.zarr --label age", 1, "--overwrite"),
        ("convert t.csv -o m.json --overwrite", 1, "not an ootrain store"),
        ("convert t.csv -o s.zarr --like s.zarr --overwrite", 2, "would replace the input"),
        ("predict m.json *.csv -o t.csv", 2, "would replace the input"),
        ("predict m.json t.csv -o p.txt", 2, "must end in .csv or .parquet"),
        ("predict m.json t.csv -o - --json", 2, "both want standard output"),
        ("predict m.json s.zarr -o p.csv --keep id", 2, "--keep needs tables"),
        ("predict t.csv t.csv -o p.csv", 1, "not an ootrain model"),
        ("predict m.json absent.csv -o p.csv", 1, "absent.csv"),
        ("evaluate m.json s.zarr --metric acuracy", 2, "Did you mean 'accuracy'"),
        ("inspect absent", 1, "absent does not exist"),
        ("verify .", 1, "not an ootrain store"),
        ("verify s.zarr --config absent.toml", 1, "absent.toml: No such file"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(line, status, message, work):
    before = snapshot(work.folder)
    finished = attempt(*line.split(), "--quiet")
    assert (finished.status, finished.output) == (status, "")
    assert message in finished.log and finished.log.count("Error:") == 1
    assert snapshot(work.folder) == before


def test_a_flag_beats_the_config_file_which_serves_every_command(work):
    config = work.folder / "job.toml"
    config.write_text(
        'label = "clicked"\nignore = ["id", "noise"]\nnum-iterations = 3\nnum_leaves = 4\n'
        'output = "n.json"\njson = true\n'
    )
    assert succeed("convert", "t.csv", "-o", "c.zarr", "--config", config).json["features"] == 4
    assert (
        succeed("train", "c.zarr", "--config", config, "--num-iterations", 2).json["iterations"]
        == 2
    )
    assert succeed("inspect", "n.json", "--config", config).json["leaves"] == 8


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("num-leafs = 3", "Did you mean 'num-leaves'"),
        ("num-leaves = 1", "must be at least 2"),
        ("num-leaves = 3\nnum_leaves = 4", "twice"),
        ("[train]\nseed = 1", "top level"),
        ("label = clicked", "not valid TOML"),
    ],
)
def test_a_bad_config_file_is_named(content, message, work):
    Path("job.toml").write_text(content)
    finished = attempt("train", "s.zarr", "-o", "n.json", "--config", "job.toml")
    assert finished.status == 2 and "job.toml" in finished.log and message in finished.log


def test_lists_add_up_and_take_quoted_names(work):
    Path("q.csv").write_text('"cost, net",b,c,\x1b[2Jd,y\n' + "1,2,3,4,0\n5,6,7,8,1\n")
    options = "--label", "y", "--ignore", '"cost, net",b', "--ignore", "c"
    text = succeed("convert", "q.csv", "-o", "q.zarr", *options).output
    assert [column["name"] for column in ootrain.inspect("q.zarr")["columns"]] == ["y", "\x1b[2Jd"]
    assert "\x1b" not in text and r"'\x1b[2Jd'" in text


@pytest.mark.parametrize(
    ("line", "keys"),
    [
        ("convert t.csv -o c.zarr " + " ".join(COLUMN_OPTIONS), "rows"),
        ("train s.zarr -o n.json --num-iterations 2", "iterations passes seconds"),
        ("train s.zarr -o n.json --num-iterations 2 --holdout 0.2", "metrics best_iteration"),
        ("predict m.json t.csv -o p.csv", "rows"),
        ("evaluate m.json t.csv", "rows metrics"),
        ("inspect s.zarr", "rows columns"),
        ("inspect m.json", "trees importances"),
        ("verify s.zarr", "rows"),
        ("plan s.zarr", "store_bytes scratch_bytes memory_bytes seconds"),
        ("plan t.csv --label clicked", "store_bytes scratch_bytes memory_bytes seconds"),
    ],
)
def test_each_command_has_a_summary_an_object_and_a_silent_form(line, keys, work):
    plain = succeed(*line.split())
    assert plain.output.strip()
    assert all(re.match(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d \S", s) for s in plain.log.splitlines())
    assert succeed(*line.split(), "--json").json.keys() >= {*keys.split()}
    quiet = succeed(*line.split(), "--quiet")
    assert (quiet.output, quiet.log) == ("", "")
    assert not [name for name in work.names() if name.startswith(".")]


def test_the_python_functions_match_the_commands_and_print_nothing(work, capsys):
    import ootrain.train.trainer as trainer

    ootrain.convert(Path("t.csv"), "p.zarr", label="clicked", time="timestamp", ignore=["id"])
    result = ootrain.train("p.zarr", "p.json", num_iterations=6, memory="1GB")
    assert isinstance(result, trainer.TrainResult)
    assert Path("p.json").read_bytes() == Path("m.json").read_bytes()
    assert ootrain.predict(result.model, ["t.csv"], "p.parquet").rows == 10_000
    assert ootrain.evaluate(ootrain.load("p.json"), "p.zarr", metric="auc").metrics["auc"] > 0.8
    with pytest.raises(ootrain.UsageError, match="no option 'leaves'"):
        ootrain.train("p.zarr", "p.json", leaves=3)
    assert capsys.readouterr() == ("", "")
