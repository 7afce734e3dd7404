from dataclasses import asdict

from ootrain.cli.command import Call, Outcome, ootrain_command


@ootrain_command("store", output=("BEST.toml", "The config file to write."))
def command(call: Call, store: str) -> Outcome:
    """Search for good learner options.

    Settings start on a small sample of the store, and the best get more rows. Options that you
    give are kept as they are. Running it again continues the search.

    \b
    Example:
      ootrain tune clicks.zarr -o best.toml --time-limit 30m
      ootrain train clicks.zarr -o model.json --config best.toml
    """
    from ootrain import api
    from ootrain.report.selections import search_text

    result = api.tune(store, call.output, runtime=call.runtime, **call.options)
    return Outcome(asdict(result) | {"seconds": call.seconds}, search_text(call.output, result))
