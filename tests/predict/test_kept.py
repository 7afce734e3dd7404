import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import ootrain


def test_text_that_a_dictionary_hides_stays_within_the_memory_limit(tmp_path):
    rows = np.arange(300_000)
    words = pa.array([f"{number:04}" * 250 for number in range(50)])
    text = pa.DictionaryArray.from_arrays(pa.array(rows % 50, pa.int32()), words)
    table = pa.table({"x": rows % 7, "y": rows % 7 * 1.5, "text": text})
    pq.write_table(table, tmp_path / "rows.parquet", store_schema=False)
    options = {"label": "y", "ignore": "text", "num_iterations": 1}
    ootrain.train(tmp_path / "rows.parquet", tmp_path / "model.json", **options)
    code = (
        "import ootrain; from ootrain.machine import peak_memory_bytes;"
        "ootrain.predict('model.json', 'rows.parquet', 'scores.parquet', keep='text', "
        "memory='450MB'); print(peak_memory_bytes())"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)) < 450e6
    assert pq.read_metadata(tmp_path / "scores.parquet").num_rows == len(rows)
