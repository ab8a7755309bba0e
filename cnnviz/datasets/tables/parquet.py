"""Parquet files, and directories of them as Spark, Dask and pandas write them."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ...errors import CnnvizError
from .records import build_table
from .table import ReadOptions, Table

_UNNAMED_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__")


def read_parquet_file(options: ReadOptions, stream: io.BufferedReader) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(stream.read()))
        options.check_row_count(file.metadata.num_rows)
        return _convert_table(options, file.read())
    except (pa.ArrowException, OSError) as error:
        raise CnnvizError(
            f"{options.name} is a truncated or corrupt Parquet file: {error} Save it again."
        ) from error


def read_parquet_directory(options: ReadOptions, directory: Path, files: list[Path]) -> Table:
    """Read `files` as one table. A subdirectory such as `label=spam` supplies a column."""
    import pyarrow as pa
    import pyarrow.dataset as ds

    # The values stay strings, because type inference would merge label=01 and label=1.
    parts = (part for path in files for part in path.relative_to(directory).parent.parts)
    fields = {unquote(part.partition("=")[0]): pa.string() for part in parts if "=" in part}
    try:
        dataset = ds.dataset(
            [path.as_posix() for path in files],
            partitioning=ds.partitioning(pa.schema(fields), flavor="hive"),
            partition_base_dir=directory.as_posix(),
        )
        options.check_row_count(dataset.count_rows())
        return _convert_table(options, dataset.to_table())
    except (pa.ArrowException, OSError) as error:
        raise CnnvizError(
            f"Cannot read the Parquet files in {directory} as one table: {error} Name one of them."
        ) from error


def _convert_table(options: ReadOptions, table: Any) -> Table:
    """Convert an Arrow table, in which pandas stores a named index as an ordinary column."""
    indices = [i for i, name in enumerate(table.column_names) if not _UNNAMED_INDEX.fullmatch(name)]
    table = table.select(indices)

    def iter_rows() -> Iterator[tuple[Any, ...]]:
        for batch in table.to_batches(10_000):
            yield from zip(*map(_convert_column, batch.columns), strict=True)

    return build_table(options, "Parquet", table.column_names, iter_rows())


def _convert_column(column: Any) -> list[Any]:
    """Return Python values, with times, decimals and UTF-8 bytes as strings."""
    import pyarrow as pa

    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    is_number = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    if not any(has_type(column.type) for has_type in is_number):
        with suppress(pa.ArrowException):  # a list, a struct or an image stays as it is
            column = column.cast(pa.large_string())
    return list(column.to_pylist())
