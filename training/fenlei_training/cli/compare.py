"""Defines `fenlei compare`, which trains several architectures and ranks them."""

import json
import logging
import tempfile
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fenlei.cli import options
from fenlei.cli.printing import print_table
from fenlei.cli.table_options import reads_labelled_table
from fenlei_training.cli import options as training

if TYPE_CHECKING:
    from fenlei.tables.columns import Columns

logger = logging.getLogger(__name__)


@reads_labelled_table
def compare(
    data: options.LabelledData,
    arch: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this one. Repeatable.")
    ] = None,
    test: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Rows to rank by. By default, a fifth of DATA."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep the winner here.")
    ] = None,
    overwrite: training.Overwrite = False,
    as_json: options.Json = False,
    pretrained: training.Pretrained = None,
    effort: training.Effort = None,
    config: training.Config = None,
    *,
    columns: Columns,
    seed: training.Seed = 0,
    device: options.Device = "auto",
    threads: options.Threads = None,
) -> None:
    """Train several architectures and a linear baseline, and rank them."""
    training.require_training_extra()
    from fenlei.bundle import read_model
    from fenlei.saving import check_destination, reserve_destination, write_model
    from fenlei.tables.labelled import read_labelled

    if out:
        check_destination(out, overwrite)
    rows = read_labelled(data, columns)

    from fenlei_training.analysis.compare import (
        BASELINE,
        rank,
        split_for_testing,
        without_training_rows,
    )
    from fenlei_training.architectures import ARCHITECTURES
    from fenlei_training.config import find_architecture, read_config
    from fenlei_training.planning import Options, make_plan

    changes = read_config(config) if config else {}
    given = {name: v for name, v in {"pretrained": pretrained, "effort": effort}.items() if v}
    plans, quick = [], [name for name, each in ARCHITECTURES.items() if not each.is_slow]
    for name in dict.fromkeys(arch or quick):
        own = {k: v for k, v in given.items() if k in find_architecture(name).settings.model_fields}
        asked = Options(name, settings=changes | own, seed=seed, columns=columns)
        plans.append(make_plan(asked, device, threads))
    split = (
        (rows, without_training_rows(read_labelled(test, rows.columns_like(columns)), rows))
        if test
        else split_for_testing(rows)
    )
    with (
        reserve_destination(out, overwrite) if out else nullcontext(),
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
    ):
        standings = rank(plans, *split, Path(scratch))
        if as_json:
            print(
                json.dumps(
                    {"rows": len(split[1].texts), "ranking": list(map(asdict, standings))}, indent=2
                )
            )
        else:
            print(f"On {len(split[1].texts):,} rows that none has seen; speed is on one core")
            print_table(
                ("model", "accuracy", "95% interval", "macro-F1", "texts/s", "MB", "training, s"),
                (
                    (
                        each.name,
                        f"{each.accuracy:.1%}",
                        "{:.1%} to {:.1%}".format(*each.accuracy_interval),
                        f"{each.macro_f1:.1%}",
                        f"{each.texts_per_second:,.0f}",
                        f"{each.megabytes:.1f}",
                        f"{each.training_seconds:.0f}",
                    )
                    for each in standings
                ),
                text_columns=("model",),
            )
        if out:
            winner = next(each.name for each in standings if each.name != BASELINE)
            write_model(out, *read_model(Path(scratch) / winner))
            logger.info("Saved %s, the best that can be served, in %s", winner, out)
