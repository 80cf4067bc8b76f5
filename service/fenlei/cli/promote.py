"""Defines `fenlei promote` and `fenlei rollback`, which change the model in a served folder."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fenlei.cli import options, printing
from fenlei.cli.evaluate import fail_gate
from fenlei.cli.table_options import reads_labelled_table
from fenlei.errors import SettingError, listed, quoted

if TYPE_CHECKING:
    from fenlei import Classifier
    from fenlei.tables.columns import Columns

Live = Annotated[Path, typer.Argument(metavar="LIVE", help="The folder of the served model.")]


@reads_labelled_table
def promote(
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The folder of the new model.")],
    live: Live,
    test: Annotated[
        Path, typer.Option(metavar="FILE", help="Labelled rows that neither model was trained on.")
    ],
    max_drop: Annotated[
        float, typer.Option(min=0, max=100, metavar="POINTS", help="How far NEW may trail LIVE.")
    ] = 1,
    ignore_recall: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL", help="Let this label lose recall. Repeatable."),
    ] = None,
    *,
    columns: Columns,
    device: options.Device = "auto",
    threads: options.Threads = None,
) -> None:
    """Check a new model against the live one, and swap it in if it passes."""
    from fenlei import Classifier
    from fenlei.bundle import read_manifest
    from fenlei.promotion import kept_folder, swap_in
    from fenlei.saving import reserve_destination

    candidate = Classifier.load(new, device, threads)
    read_manifest(live)  # Reserving would create a folder whose name is mistyped.
    if new.samefile(live):
        raise SettingError("NEW and LIVE are the same folder. Train the new model into another.")
    # The folder is held from before the gate, so the model that is replaced is the one compared.
    with reserve_destination(live, overwrite=True):
        old = Classifier.load(live, device, threads)
        if failures := _run_gate(candidate, old, test, columns, max_drop, ignore_recall or []):
            fail_gate([*failures, f"The gate failed, so {quoted(live)} is unchanged."])
        has_changed = swap_in(
            (candidate.manifest, candidate.files), (old.manifest, old.files), live
        )
    if has_changed:
        print(f"\nThe gate passed. {live} now holds version {candidate.version}")
        print(f"Version {old.version} is kept in {kept_folder(live) / old.version}")
    else:
        print(f"\n{live} already holds version {old.version}, so nothing changed")


def _run_gate(
    new: Classifier,
    old: Classifier,
    test: Path,
    columns: Columns,
    max_drop: float,
    ignored_recalls: list[str],
) -> list[str]:
    from fenlei.evaluation.comparison import compare_models, labels_with_recall_targets
    from fenlei.evaluation.gate import find_failures
    from fenlei.evaluation.metrics import classify_labelled, measure_unseen
    from fenlei.tables.labelled import read_labelled

    targeted = labels_with_recall_targets(new, old)
    if unknown := [label for label in ignored_recalls if label not in targeted]:
        raise SettingError(
            f"--ignore-recall names {listed(unknown)}. The labels with a recall target are: "
            f"{listed(targeted) or 'none'}."
        )
    rows = read_labelled(test, columns.for_model(new.manifest))
    results = classify_labelled(new, rows.texts, rows.label_sets)
    kept, figures = measure_unseen([new, old], rows.texts, rows.label_sets, results)
    if figures.is_training_accuracy:
        return [
            f"All {figures.rows:,} rows were trained on by one of the models. "
            "Give --test rows that neither has seen."
        ]
    results = [results[at] for at in kept]
    comparison = compare_models(new, old, rows.take(kept), results, figures.left_out)
    printing.print_comparison(comparison, figures.rows)
    return find_failures(comparison, figures.rows, max_drop, ignored_recalls)


def rollback(live: Live) -> None:
    """Restore the model that the last `promote` replaced."""
    from fenlei.promotion import kept_folder, roll_back

    version, has_changed = roll_back(live)
    if has_changed:
        print(f"{live} holds version {version} again. The others are kept in {kept_folder(live)}")
    else:
        print(f"{live} already holds the earlier version {version}, so nothing changed")
