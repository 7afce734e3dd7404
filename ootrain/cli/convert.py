from pathlib import Path

from ootrain.cli.command import Call, Outcome, ootrain_command


@ootrain_command("input...", output=("STORE", "The store to write, such as data.zarr."))
def command(call: Call, inputs: tuple[str, ...]) -> Outcome:
    """Turn CSV and Parquet tables into a store.

    INPUT is any mix of files, folders and globs, or - for CSV on standard input. An interrupted
    conversion continues when it is run again.

    \b
    Example:
      ootrain convert 'logs/*.csv.gz' -o clicks.zarr --label clicked --ignore id
    """
    from ootrain import api
    from ootrain.report.stores import conversion_facts, conversion_text
    from ootrain.store.reader import size_of

    result = api.convert(inputs, call.output, runtime=call.runtime, **call.options)
    facts = conversion_facts(result, size_of(Path(call.output)), call.seconds)
    return Outcome(facts, conversion_text(call.output, facts))
