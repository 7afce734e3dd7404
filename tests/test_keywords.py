import inspect

import pytest

import ootrain
from ootrain.options import COMMAND_OPTIONS
from scripts.keywords import TARGET, keywords_source


def test_the_typed_keywords_are_those_declared():
    assert TARGET.read_text() == keywords_source(), "run python -m scripts.keywords"


@pytest.mark.parametrize("command", COMMAND_OPTIONS)
def test_each_function_takes_its_own(command):
    annotation = inspect.signature(getattr(ootrain, command)).parameters["options"].annotation
    assert annotation == f"Unpack[keywords.{command.title()}Keywords]"
