"""Reads Parquet files."""

from collections.abc import Iterator
from typing import IO, Any

from fenlei.errors import DataError, quoted
from fenlei.tables import limits
from fenlei.tables.files import needs_files_extra
from fenlei.tables.table import Row, Table, as_cell

_ROWS_AT_ONCE = 1024


def read_parquet(file: IO[bytes], where: str) -> Table:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise needs_files_extra(where) from None

    def damaged(error: Exception) -> DataError:
        return DataError(f"{where} cannot be read as Parquet ({quoted(error)}). Copy it again.")

    def rows() -> Iterator[Row]:
        number = size = 0
        try:
            for batch in content.iter_batches(_ROWS_AT_ONCE, use_threads=False):
                limits.check_bytes(size := size + batch.nbytes, where)
                for values in zip(*map(_column_values, batch.columns), strict=True):
                    number += 1
                    if any(cells := list(map(as_cell, values))):
                        limits.check_cell_lengths(cells, where)
                        yield number, cells
        except (ArrowException, OSError, ValueError) as error:
            raise damaged(error) from error

    try:
        content = parquet.ParquetFile(file)
        _check_size(file, content.metadata, where)
    except (ArrowException, OSError) as error:
        raise damaged(error) from error
    return Table(where, content.schema_arrow.names, rows(), content.metadata.num_rows)


def _check_size(file: IO[bytes], metadata: Any, where: str) -> None:
    """A dictionary stores a repeated text once, so the metadata alone does not give the size."""
    from pyarrow import parquet

    limits.check_cell_count(metadata.num_rows * metadata.num_columns, where)
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    limits.check_bytes(sum(group.total_byte_size for group in groups), where)
    size = 0
    for number, group in enumerate(groups):
        chunks = [group.column(at) for at in range(group.num_columns)]
        texts = [each for each in chunks if each.physical_type == "BYTE_ARRAY"]
        mean_sizes = (each.total_uncompressed_size / max(each.num_values, 1) for each in texts)
        if max(mean_sizes, default=0) > limits.MOST_CELL_BYTES:
            raise limits.cell_too_long(where)
        if paths := [each.path_in_schema for each in texts if each.has_dictionary_page]:
            packed = parquet.ParquetFile(file, metadata=metadata, read_dictionary=paths)
            for batch in packed.iter_batches(row_groups=[number], columns=paths, use_threads=False):
                size += sum(_unpacked_bytes(column, where) for column in batch.columns)
                limits.check_bytes(size, where)


def _unpacked_bytes(column: Any, where: str) -> int:
    from pyarrow import compute, types

    if types.is_dictionary(column.type):
        lengths = compute.binary_length(column.dictionary).take(column.indices)
        if (compute.max(lengths).as_py() or 0) > limits.MOST_CELL_BYTES:
            raise limits.cell_too_long(where)
        return int(compute.sum(lengths).as_py() or 0)
    if types.is_struct(column.type):
        return sum(_unpacked_bytes(field, where) for field in column.flatten())
    return _unpacked_bytes(column.values, where) if types.is_nested(column.type) else 0


def _column_values(column: Any) -> list[Any]:
    try:
        return list(column.to_pylist())
    except ValueError, OverflowError:
        return list(map(_value, column))


def _value(scalar: Any) -> Any:
    """A time that Python cannot hold, such as one with nanoseconds, is kept exactly as text."""
    from pyarrow import types

    try:
        return scalar.as_py()
    except ValueError, OverflowError:
        if types.is_struct(scalar.type):
            return {name: _value(field) for name, field in scalar.items()}
        if types.is_nested(scalar.type):
            return list(map(_value, scalar.values))
        return scalar.cast("string").as_py()
