from ootrain.cli.command import Call, Outcome, ootrain_command
from ootrain.units import counted, format_duration


@ootrain_command(
    "model", "data...", output=("OUT", "A .csv or .parquet file, or - for CSV on standard output.")
)
def command(call: Call, model: str, data: tuple[str, ...]) -> Outcome:
    """Score tables or a store.

    Writes one row for each input row, in order. The column `prediction` holds the value, or for a
    binary model the probability of the positive class.

    \b
    Example:
      ootrain predict model.json today.parquet -o scores.csv --keep id
    """
    from ootrain import api

    rows = api.predict(model, data, call.output, runtime=call.runtime, **call.options).rows
    text = f"{call.output}: {counted(rows, 'prediction')} in {format_duration(call.seconds)}."
    return Outcome({"rows": rows, "seconds": call.seconds}, text)
