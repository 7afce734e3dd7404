from ootrain.cli.command import Call, Outcome, ootrain_command


@ootrain_command("store_or_model")
def command(call: Call, path: str) -> Outcome:
    """Describe a store or a model.

    For a store: its size, and each column's type, blanks and bins. For a model: its trees, and
    how much each feature gains.

    \b
    Example:
      ootrain inspect clicks.zarr
    """
    from ootrain import api
    from ootrain.report.models import model_text
    from ootrain.report.stores import store_text

    facts = api.inspect(path, runtime=call.runtime, **call.options)
    text = store_text(path, facts) if facts["kind"] == "store" else model_text(path, facts)
    return Outcome(facts, text)
