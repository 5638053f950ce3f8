"""Writes the Parquet files beside it, with pandas and pyarrow."""

import datetime
import decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path(__file__).parent

frame = pd.DataFrame(
    {
        "county": pd.Categorical(["Hennepin", "Anoka", "St Louis", "Anoka", "Hennepin"]),
        "floor": [0, 1, 0, 1, 0],
        "radon": [1.25, -0.5, 1234.5, 2.125, 3.0],
        "treated": [True, False, True, False, True],
    }
)
frame.to_parquet(FOLDER / "snappy.parquet", row_group_size=2)
plain = pa.Table.from_pandas(frame.astype({"county": str})).replace_schema_metadata()
pq.write_table(plain, FOLDER / "zstd.parquet", compression="zstd", data_page_version="2.0", store_schema=False)
pq.write_table(plain, FOLDER / "gzip.parquet", compression="gzip", use_dictionary=False, store_schema=False)

types = {
    "nested": pa.array([{"a": 1, "b": 2}] * 3),
    "small": pa.array([-1, 0, 7], pa.int8()),
    "unsigned": pa.array([4_000_000_000, 0, 1], pa.uint32()),
    "single": pa.array([0.5, -2, 8], pa.float32()),
    "price": pa.array([decimal.Decimal(text) for text in ["-1.25", "0.10", "300.00"]], pa.decimal128(9, 2)),
    "id": pa.array([2**63 + 2, 2**63 + 1, 2**63 + 2], pa.uint64()),
    "day": pa.array([datetime.date(2024, 3, 1), datetime.date(1969, 12, 31), datetime.date(2024, 3, 1)]),
    "gap": pa.array([1.0, 2.0, None]),
    "moment": pa.array([0, 1, 2], pa.timestamp("ns")),
    "lists": pa.array([[1], [2, 3], []]),
}
pq.write_table(pa.table(types), FOLDER / "types.parquet", row_group_size=2, store_schema=False, write_statistics=False)
