from ootrain.cli.command import Call, Outcome, ootrain_command
from ootrain.units import counted


@ootrain_command("model", output=("OUT.html", "The page to write."))
def command(call: Call, model: str) -> Outcome:
    """Describe a model on one HTML page.

    The page has the options, learning curves, importances and the effects of the leading features.
    With --data it adds ROC, precision-recall and calibration curves, or residuals.

    \b
    Example:
      ootrain report model.json -o report.html --data test.parquet
    """
    from ootrain import api

    result = api.report(model, call.output, runtime=call.runtime, **call.options)
    return Outcome(vars(result), f"{call.output}: a report with {counted(result.charts, 'chart')}.")
