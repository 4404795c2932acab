"""hvd-data bench: this machine's rate on the user's own files, beside a stock DataLoader's."""

import argparse
from typing import Any

from hvd_data.cli.command import Commands, add_command, whole_number
from hvd_data.cli.output import print_json, print_table, say
from hvd_data.cli.path_flags import PATH_HELP, add_path_arguments, mistakes_in_one_line
from hvd_data.cli.samples import add_transform_arguments, chosen_transform, open_dataset


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "bench",
        run,
        summary="time this machine on your files, beside a stock DataLoader",
        details=f"{PATH_HELP} Both loaders take turns on the same cores, at several worker "
        "counts. It says which path ran, and why.",
        example="hvd-data bench data/train\nhvd-data bench data --transform train:train_transform",
    )
    add_path_arguments(parser)
    add_transform_arguments(parser)
    parser.add_argument(
        "--batch-size", type=whole_number(1), default=32, metavar="N", help="(default: 32)"
    )
    parser.add_argument(
        "--workers",
        type=whole_number(0),
        nargs="+",
        metavar="N",
        help="the counts to try (default: a few around the number of cores)",
    )
    parser.add_argument(
        "--seconds",
        type=whole_number(1),
        default=3,
        metavar="N",
        help="for each loader at each count (default: 3)",
    )


def run(arguments: argparse.Namespace) -> int:
    from hvd_data.cli.layout import find_splits

    with mistakes_in_one_line():
        split = find_splits(arguments)[0]
        dataset = open_dataset(split, chosen_transform(split, arguments), arguments)
    from hvd_data.cli.bench.compare import compare

    timed = compare(dataset, arguments.batch_size, arguments.workers, arguments.seconds)
    result = {"path": split.path, "layout": split.kind, "samples": len(dataset), **timed}
    if arguments.json:
        print_json(result)
    else:
        say(f"{split.path}: {len(dataset):,} samples, {split.describe()}; {timed['cores']} cores")
        _print_rates(result)
    return 0


def _print_rates(result: dict[str, Any]) -> None:
    stock, ours = result["stock"], result["hvd_data"]
    say()
    print_table(
        ("Workers", "Stock DataLoader, samples/s", "hvd_data, samples/s"),
        [
            (theirs["workers"], f"{theirs['rate']:,.0f}", f"{own['rate']:,.0f}")
            for theirs, own in zip(stock["rates"], ours["rates"], strict=True)
        ],
    )
    say()
    say(
        f"hvd_data gives {result['ratio']:.2f} times the stock rate: "
        f"{ours['rate']:,.0f} samples/s with num_workers={ours['workers']}, "
        f"against {stock['rate']:,.0f} with num_workers={stock['workers']}.",
        "bold",
    )
    limit = f"The limit is {'storage' if result['limit'] == 'storage' else 'the CPU'}"
    fetched = f"{result['fetched_bytes'] / 1e6:,.1f} MB were fetched"
    say(f"{limit}; {fetched} during {result['samples_read']:,} samples.")
    for line in result["explanation"].splitlines():
        say(line)
