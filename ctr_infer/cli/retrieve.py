"""`ctr-retrieve`."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import ctr_infer
from ctr_infer.cli.command import interrupted_when_stopped, run_command
from ctr_infer.errors import InputError
from ctr_infer.limits import CANDIDATES
from ctr_infer.schema import UNKNOWN, Group, Role

if TYPE_CHECKING:
    from ctr_infer import Recommender, Retriever
    from ctr_infer.cli.terminal import Terminal

_FILE_NAME = re.compile(r"\.(csv|tsv|txt|parquet|gz)$", re.IGNORECASE)


def command(
    bundle: Annotated[Path, Argument(metavar="BUNDLE", help="A retrieval model's bundle.")],
    file: Annotated[
        str | None, Argument(metavar="[FILE]", help="A log, or a row for each user.")
    ] = None,
    history: Annotated[
        str | None, Option(metavar="A,B", help="Items, oldest first; with FILE, its users' log.")
    ] = None,
    user: Annotated[
        list[str] | None, Option(metavar="[COLUMN=]VALUE", help="The user's id, or another column.")
    ] = None,
    top: Annotated[int, Option(metavar="K", min=1, help="Items for each user.")] = 10,
    keep_seen: Annotated[
        bool | None,
        Option(
            "--keep-seen/--no-keep-seen",
            help="The history's items too; by default, if the training log had repeats.",
        ),
    ] = None,
    only: Annotated[
        str | None, Option(metavar="A,B|FILE", help="Choose among these items alone.")
    ] = None,
    exclude: Annotated[str | None, Option(metavar="A,B|FILE", help="Never these items.")] = None,
    rank_with: Annotated[Path | None, Option(metavar="BUNDLE", help="A ranker.")] = None,
    candidates: Annotated[int, Option(metavar="N", min=1, help="For the ranker.")] = CANDIDATES,
    weight: Annotated[
        list[str] | None, Option(metavar="LABEL=W", help="Order by a weighted sum of labels.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A CSV, or .parquet; by default retrieved.csv.")
    ] = None,
    users: Annotated[str | None, Option(metavar="FILE", help="Attributes to join by user.")] = None,
    threads: Annotated[int, Option(metavar="N", help="For each model.")] = 1,
    device: Annotated[str, Option(metavar="NAME", help="cpu, cuda or cuda:N.")] = "cpu",
) -> None:
    """Find the best items of the whole catalogue, for one user or for each user of a file."""
    if file is None and (out or users):
        raise InputError("--out and --users go with a FILE of users")
    if file is not None and user:
        raise InputError(f"--user describes one user; put its columns in {file}")
    if rank_with is None and candidates != CANDIDATES:
        raise InputError("--candidates goes with --rank-with; use --top for a longer list")
    if rank_with is None and weight:
        raise InputError("--weight goes with --rank-with")
    # Imported only now, so that help and mistakes of usage do not wait for them.
    from threadpoolctl import threadpool_limits

    from ctr_infer import Ranker, Recommender, Retriever
    from ctr_infer.cli.terminal import Terminal, print_table

    retriever = Retriever(bundle, threads=threads, device=device)
    ranker = rank_with and Ranker(rank_with, threads=threads, device=device)
    source = Recommender(retriever, ranker, candidates, _weights(weight)) if ranker else retriever
    with Terminal() as terminal:
        choice: dict[str, Any] = {"k": top, "keep_seen": keep_seen}
        for name, given in {"only": only, "exclude": exclude}.items():
            choice[name] = _filter(f"--{name}", given, retriever, terminal)
        if file is not None:
            out = out or Path("retrieved.csv")
            with threadpool_limits(threads, "blas"):  # which scores many users against the items
                count = ctr_infer.retrieve_file(
                    source, file, out, history=history, users=users, reporter=terminal, **choice
                )
            print(f"Wrote the best {top:,} items of {count:,} users to {out}")
            return
        request = _request(source, _items(history), user or [], terminal)
        ids, scores = source.top(**request, **choice)
    rows = [[each, f"{score:.4f}"] for each, score in zip(ids, scores, strict=True)]
    print_table([retriever.bundle.schema.item, "score"], rows)


def _items(history: str | None) -> list[str] | None:
    """As a line of CSV, so that an id with a comma can be quoted."""
    if history is None:
        return None
    cells = next(csv.reader([history.replace("\n", ",")], skipinitialspace=True))
    return [each for each in map(str.strip, cells) if each]


def _filter(
    option: str, given: str | None, retriever: Retriever, terminal: Terminal
) -> list[str] | None:
    """The items of a list or of a file."""
    if given is None:
        return None
    from ctr_infer.data.requests.catalogue_file import read_item_ids

    encoding, is_file = retriever.bundle.encoding, os.path.isfile(given)  # noqa: PTH113
    ids = read_item_ids(given, encoding.schema.item) if is_file else _items(given) or []
    unknown = [ids[place] for place in (encoding.item_rows(ids) == UNKNOWN).nonzero()[0]]
    if not is_file and len(unknown) == len(ids) == 1 and _FILE_NAME.search(given):
        raise InputError(f"{option} {given} is neither a file nor an item that the model knows")
    if unknown:
        terminal.note(f"Unknown items in {option}, passed over: {', '.join(unknown):.200}")
    return ids


def _weights(pairs: list[str] | None) -> dict[str, float] | None:
    weights = {}
    for pair in pairs or ():
        label, _, number = pair.rpartition("=")
        try:
            weights[label.strip()] = float(number)
        except ValueError:
            raise InputError(f"--weight takes LABEL=NUMBER, not {pair!r}") from None
    return weights or None


def _request(
    source: Retriever | Recommender, history: list[str] | None, pairs: list[str], terminal: Terminal
) -> dict[str, Any]:
    """What a model reads and the command line does not give is passed as missing, and named."""
    encoding, schema = source.bundle.encoding, source.bundle.schema
    read, items = {each.column.name for each in source.inputs}, history or []
    if history is None and pairs and schema.has_history and schema.user not in read:
        raise InputError(
            "this model knows a user by their history, which the bundle does not hold; give "
            "--history A,B (or '' for none), or a log as FILE"
        )
    rows = encoding.item_rows(items)
    if unknown := [each for each, row in zip(items, rows, strict=True) if row == UNKNOWN]:
        if len(items) == 1 and Path(items[0]).is_file():
            raise InputError(f"--history takes items here; give {items[0]} as FILE, after BUNDLE")
        terminal.note(f"Unknown items: {', '.join(unknown):.200}")

    groups = {
        each.column.name.casefold(): Group.USER if each.group == Group.USER else Group.CONTEXT
        for each in source.inputs
        if each.column.role in (Role.USER, Role.CONTEXT, Role.CANDIDATE)
    } | {(schema.user or "").casefold(): Group.USER}
    request: dict[str, Any] = {Group.USER: {}, Group.CONTEXT: {}}
    request[Group.HISTORY] = {schema.item: items}
    for pair in pairs:
        column, value = pair.split("=", 1) if "=" in pair else (schema.user or "id", pair)
        if (key := column.strip().casefold()) not in groups:
            columns = ", ".join(filter(None, groups)) or "none"
            raise InputError(f"--user COLUMN=VALUE has no column {column!r}; there are: {columns}")
        request[groups[key]][key] = value
    missing = []
    for each in source.inputs:
        name = each.column.name
        is_needed = each.group in request and each.column.role != Role.ITEM
        if is_needed and name.casefold() not in request[each.group]:
            request[each.group][name] = [None] * len(items) if each.group == Group.HISTORY else None
            missing += [each.name] * (each != schema.past_times)
    if missing:
        terminal.note(f"Taken as missing: {', '.join(missing)}")
    return request


def main(arguments: Sequence[str] | None = None) -> None:
    with interrupted_when_stopped():
        run_command("ctr-retrieve", command, arguments)


if __name__ == "__main__":
    main()
