from dataclasses import asdict

from ootrain.cli.command import Call, Outcome, ootrain_command
from ootrain.units import counted, format_size


@ootrain_command("store")
def command(call: Call, store: str) -> Outcome:
    """Check every checksum of a store.

    Exits 1, naming each damaged file, unless the store is exactly as it was written.

    \b
    Example:
      ootrain verify clicks.zarr
    """
    from ootrain import api

    result = api.verify(store, runtime=call.runtime, **call.options)
    checked = f"{format_size(result.store_bytes)} in {counted(result.shards, 'shard')}"
    return Outcome(asdict(result), f"{store} is whole: {counted(result.rows, 'row')}, {checked}.")
