from dataclasses import asdict

from ootrain.cli.command import Call, Outcome, ootrain_command
from ootrain.report.text import confusion_lines, metric_lines
from ootrain.units import counted


@ootrain_command("model", "data...")
def command(call: Call, model: str, data: tuple[str, ...]) -> Outcome:
    """Measure a model on labelled tables or a store.

    Rows without a label are left out. If the data has the model's weight column, the metrics are
    weighted.

    \b
    Example:
      ootrain evaluate model.json test.csv --metric auc,logloss --json
    """
    from ootrain import api

    result = api.evaluate(model, data, runtime=call.runtime, **call.options)
    blank = f" ({result.unlabelled_rows:,} more have no label)" if result.unlabelled_rows else ""
    lines = [f"On {counted(result.rows, 'row')}{blank}:", *metric_lines(result.metrics)]
    if result.confusion:
        lines += confusion_lines(**result.confusion)
    return Outcome(asdict(result), "\n".join(lines))
