from ootrain.cli.command import Call, Outcome, ootrain_command


@ootrain_command("data...")
def command(call: Call, data: tuple[str, ...]) -> Outcome:
    """Estimate a job before running it.

    Shows how each column will be read, and the disk, memory and time that converting and training
    will take. DATA is tables or a store. Nothing is written.

    \b
    Example:
      ootrain plan 'logs/*.csv.gz' --label clicked --num-iterations 500 --memory 2GB
    """
    from ootrain import api
    from ootrain.report.plans import plan_text

    facts = api.plan(data, runtime=call.runtime, **call.options)
    return Outcome(facts, plan_text(facts))
