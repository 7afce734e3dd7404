from dataclasses import asdict

from ootrain.cli.command import Call, Outcome, ootrain_command


@ootrain_command("store")
def command(call: Call, store: str) -> Outcome:
    """Cross-validate on a store, without copying it.

    The rows of a --group stay in one fold. With --time, each fold trains only on earlier rows. An
    interrupted run continues when it is run again.

    \b
    Example:
      ootrain cv clicks.zarr --folds 5 --num-leaves 127 --metric logloss,auc
    """
    from ootrain import api
    from ootrain.report.selections import folds_text

    result = api.cv(store, runtime=call.runtime, **call.options)
    return Outcome(asdict(result) | {"seconds": call.seconds}, folds_text(result))
