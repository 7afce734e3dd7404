from ootrain.cli.command import Call, Outcome, ootrain_command
from ootrain.units import counted


@ootrain_command("model", output=("OUT", "The file to write."))
def command(call: Call, model: str) -> Outcome:
    """Write a model for LightGBM or onnxruntime.

    The export gives the scores that `predict` gives. What its format cannot express is refused.

    \b
    Example:
      ootrain export model.json -o model.txt --format lightgbm
    """
    from ootrain import api

    result = api.export(model, call.output, runtime=call.runtime, **call.options)
    columns = counted(len(result.inputs), "column")
    text = f"{call.output}: a model in the {result.format} format, which reads {columns}."
    return Outcome(vars(result), text)
