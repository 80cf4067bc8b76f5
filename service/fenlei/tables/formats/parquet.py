"""Parquet."""

from collections.abc import Iterator
from typing import IO

from fenlei.errors import DataError, quoted
from fenlei.tables.files import MOST_BYTES, too_large
from fenlei.tables.table import Row, Table, as_cell, check_cells, needs_files_extra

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
                if (size := size + batch.nbytes) > MOST_BYTES:  # A dictionary hides its size.
                    raise too_large(where)
                for values in zip(*(each.to_pylist() for each in batch.columns), strict=True):
                    number += 1
                    if any(cells := list(map(as_cell, values))):
                        yield number, cells
        except (ArrowException, OSError, ValueError) as error:
            raise damaged(error) from error

    try:
        content = parquet.ParquetFile(file)
    except (ArrowException, OSError) as error:
        raise damaged(error) from error
    facts = content.metadata
    check_cells(facts.num_rows * facts.num_columns, where)
    if sum(facts.row_group(at).total_byte_size for at in range(facts.num_row_groups)) > MOST_BYTES:
        raise too_large(where)
    return Table(where, content.schema_arrow.names, rows(), facts.num_rows)
