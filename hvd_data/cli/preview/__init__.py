"""hvd-data preview: a contact sheet of what each rank gets at one step."""

import argparse
from pathlib import Path

from hvd_data.cli.command import CommandError, Commands, add_command, whole_number
from hvd_data.cli.output import print_json, say
from hvd_data.cli.path_flags import PATH_HELP, add_path_arguments, mistakes_in_one_line
from hvd_data.cli.samples import add_transform_arguments, chosen_transform, open_dataset

MOST_SAMPLES = 4096


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "preview",
        run,
        summary="draw what each rank gets at one step, augmented and labelled",
        details=f"{PATH_HELP} With your job's ranks, batch size, seed and transform, the sheet "
        "shows exactly its samples and crops. No job is started.",
        example="hvd-data preview data/train --out step.png --ranks 4 --epoch 2 --step 10",
    )
    add_path_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.png", help="the sheet")
    for flag, least, default, meaning in (
        ("--ranks", 1, 4, "the job's size"),
        ("--batch-size", 1, 8, "for each rank"),
        ("--epoch", 0, 0, "counted from 0"),
        ("--step", 0, 0, "within the epoch, counted from 0"),
        ("--seed", 0, 0, "the loader's"),
    ):
        text = f"{meaning} (default: {default})"
        parser.add_argument(flag, type=whole_number(least), default=default, metavar="N", help=text)
    add_transform_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from hvd_data.cli.layout import find_splits
    from hvd_data.cli.preview.sheet import check_destination, save_sheet

    check_destination(arguments.out)
    if (count := arguments.ranks * arguments.batch_size) > MOST_SAMPLES:
        raise CommandError(
            f"a sheet holds {MOST_SAMPLES:,} samples, not {count:,}; lower --ranks or --batch-size"
        )
    with mistakes_in_one_line():
        split = find_splits(arguments)[0]
        dataset = open_dataset(split, chosen_transform(split, arguments), arguments)
        from hvd_data.cli.preview.step import read_step

        ranks, steps = read_step(dataset, arguments)
    title = (
        f"{split.path}: epoch {arguments.epoch}, step {arguments.step} (the last is {steps - 1}), "
        f"seed {arguments.seed}"
    )
    save_sheet(arguments.out, title, ranks)
    if arguments.json:
        listed = [
            [{"index": tile.index, "path": tile.path, "label": tile.label} for tile in tiles]
            for tiles in ranks
        ]
        settings = {name: getattr(arguments, name) for name in ("epoch", "step", "seed")}
        print_json({"out": str(arguments.out), **settings, "steps": steps, "ranks": listed})
    else:
        say(title)
        say(f"Wrote {arguments.out}: {len(ranks)} ranks, batches of {len(ranks[0])}.")
    return 0
