from ootrain.cli.command import Call, Outcome, ootrain_command
from ootrain.machine import peak_memory_bytes


@ootrain_command("data...", output=("MODEL", "The model file to write, such as model.json."))
def command(call: Call, data: tuple[str, ...]) -> Outcome:
    """Fit gradient-boosted trees.

    DATA is a store, or tables that are converted first. On a store, --ignore, --features and a
    lower --max-bin need no second conversion. An interrupted training continues when it is run
    again.

    \b
    Example:
      ootrain train clicks.zarr -o model.json --num-iterations 222 --holdout 0.1 --memory 2GB
    """
    from ootrain import api
    from ootrain.report.models import training_facts, training_text

    result = api.train(data, call.output, runtime=call.runtime, **call.options)
    facts = training_facts(result, call.seconds, peak_memory_bytes())
    return Outcome(facts, training_text(call.output, facts))
