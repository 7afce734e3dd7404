"""A table as the pages of XGBoost's external memory."""

from typing import Any

import xgboost

from benchmarks.rows import Table


class XGBoostRows(xgboost.DataIter):
    def __init__(self, table: Table, types: list[str], cache: str) -> None:
        super().__init__(cache_prefix=cache, on_host=False)
        self.table, self.types, self.batches = table, types, table.batches()

    def reset(self) -> None:
        self.batches = self.table.batches()

    def next(self, input_data: Any) -> bool:
        batch = next(self.batches, None)
        if batch is not None:
            input_data(data=batch[0], label=batch[1], feature_types=self.types)
        return batch is not None
