import os
import subprocess
import sys
from pathlib import Path

import pytest

from ootrain.cli import run


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("ootrain ex", "plain,export"),
        ("ootrain train --num-l", "plain,--num-leaves"),
        ("ootrain train --objective bi", "plain,binary"),
        ("ootrain export --format o", "plain,onnx"),
        ("ootrain train da", "file,da"),
        ("ootrain train --valid da", "file,da"),
        ("ootrain predict m d -o sc", "file,sc"),
    ],
)
def test_what_is_offered(line, offered, monkeypatch, capsys):
    monkeypatch.setenv("_OOTRAIN_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", line)
    monkeypatch.setenv("COMP_CWORD", str(line.count(" ")))
    with pytest.raises(SystemExit):
        run([])
    assert capsys.readouterr().out.split() == [offered]


def test_in_bash():
    script = """
        eval "$(_OOTRAIN_COMPLETE=bash_source ootrain)"
        COMP_WORDS=(ootrain ver); COMP_CWORD=1; _ootrain_completion ootrain; echo $COMPREPLY
    """
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    output = subprocess.check_output(["bash", "-c", script], env=os.environ | {"PATH": path})
    assert output == b"verify\n"
