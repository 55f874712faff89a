"""Infers whom each column describes, and keeps out those that would leak or only be memorised."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ctr_infer.data.detect.counted import counted_from_labels
from ctr_infer.data.detect.hints import names_the_request
from ctr_infer.data.detect.keys import without
from ctr_infer.data.detect.kinds import column_of, holds_dates
from ctr_infer.data.detect.outcomes import Suspect, find_outcomes
from ctr_infer.data.detect.patterns import MANY, determined_by, determines, row_numbers
from ctr_infer.data.detect.profiles import Profile, Profiles, in_batches
from ctr_infer.data.detect.timing import request_column
from ctr_infer.data.detect.unnamed_lists import find_history_lists
from ctr_infer.data.options import DataOptions
from ctr_infer.data.read.labels import parse_label
from ctr_infer.data.read.lists import member, split_lists
from ctr_infer.data.read.relation import Part, Relation, fold
from ctr_infer.data.read.source_types import SourceType
from ctr_infer.errors import InputError
from ctr_infer.schema import Column, Finding, Kind, Layout, Role, Schema


def infer_columns(
    profiles: Profiles,
    schema: Schema,
    options: DataOptions,
    items: Relation | None,
    users: Relation | None,
) -> Schema:
    """Fills in every column but the clock, from the `profiles` of the training rows."""
    log = profiles.table
    lists = _lists(without(log, options.ignore), schema, items)
    found: list[Column | Finding] = [
        Column(name, role, Kind.CATEGORY)
        for name, role in ((schema.user, Role.USER), (schema.item, Role.ITEM))
        if name
    ]
    seen, unwanted = set(map(fold, (*schema.keys, *lists.values()))), {*map(fold, options.ignore)}
    for table, role in ((items, Role.ITEM), (users, Role.USER), (log, None)):
        if table is None:
            continue
        names = [name for name in table.columns if fold(name) not in seen]
        seen.update(map(fold, names))
        wanted = [name for name in names if fold(name) not in unwanted]
        if role:
            own = _attributes(table, Profiles(table, schema.missing).of(wanted), role)
        else:
            listed = _listed((x for x in found if isinstance(x, Column)), schema, items, users)
            own = _log_columns(profiles, wanted, schema, options, lists, listed)
        for name in names:
            found += own.pop(name, [Finding(name, "--ignore names it")])
        found += [each for rest in own.values() for each in rest]
    found = list(_with_lists(found, log, schema, lists))
    findings = tuple(each for each in found if isinstance(each, Finding))
    log.notes.extend(map(str, findings))
    return replace(
        schema,
        columns=tuple(each for each in found if isinstance(each, Column)),
        ignored=tuple(each.column for each in findings if not each.is_history),
        findings=findings,
    )


Verdicts = dict[str, list[Column | Finding]]  # by name: the column, why it is left out, or both
Attributes = list[tuple[Relation, Role, list[str]]]  # the item's or user's columns in a table


def _lists(log: Relation, schema: Schema, items: Relation | None) -> dict[str, str]:
    """The history lists. `hist_len` and `credit_history` only have the names of such."""
    if schema.layout != Layout.SAMPLES:
        return {}
    known = tuple(items.columns) if items else ()
    named = find_history_lists(log, schema.item, known)
    return {
        name: named[name]
        for name, members in split_lists(log, schema.item, named).items()
        if name in known or log.find(name) or log.any(f"len({members}) > 1")
    }


def _with_lists(
    found: Iterable[Column | Finding], log: Relation, schema: Schema, lists: Mapping[str, str]
) -> Iterator[Column | Finding]:
    """Pairs columns with their history lists, then adds the lists that stand alone."""
    graded = {label.column for label in schema.labels if label.test}  # as a rating is
    unpaired, taken = dict(lists), set(schema.keys) - graded
    for each in found:
        taken.add(each.name if isinstance(each, Column) else each.column)
        is_pairable = isinstance(each, Column) and each.role in (Role.ITEM, Role.HISTORY)
        if isinstance(each, Column) and is_pairable and each.kind.is_single:
            each = replace(each, history=unpaired.pop(each.name, None))
        yield each
    split = split_lists(log, schema.item, lists) if unpaired else {}
    for name, column in unpaired.items():
        if name in taken:
            yield Finding(column, f"{name!r} is not part of a history")
        else:
            members = f"(SELECT {member(f'unnest({split[name]})')} AS c0 FROM {log.name})"
            table = replace(log, name=members, columns={name: "c0"}, sources=[])
            (profile,) = Profiles(table, schema.missing).of([name])
            yield replace(column_of(profile, Role.HISTORY), history=column)


def _attributes(table: Relation, profiles: Sequence[Profile], role: Role) -> Verdicts:
    columns = {each.name: column_of(each, role) for each in profiles}
    useless = _useless(table, profiles, columns)
    return {x: [Finding(x, useless[x]) if x in useless else columns[x]] for x in columns}


def _log_columns(
    profiles: Profiles,
    names: Sequence[str],
    schema: Schema,
    options: DataOptions,
    lists: Mapping[str, str],
    listed: Attributes,
) -> Verdicts:
    log = profiles.table
    left_out = {x: "not every training file has it" for x in names if not log.has(x, Part.TRAIN)}
    left_out |= {x: "it says which rows are one request" for x in names if x == schema.request}
    profiled = {each.name: each for each in profiles.of(x for x in names if x not in left_out)}
    columns = {name: column_of(each, Role.CANDIDATE) for name, each in profiled.items()}
    left_out |= _useless(log, [profiled[x] for x in columns if x not in lists], columns)

    kept = [name for name in names if name not in left_out]
    owners, varying = _owners(log, schema, kept, lists)
    ids = [
        x for x in kept if x not in lists and _could_be_id(profiled[x], columns[x], owners, schema)
    ]
    left_out |= _other_names(log, schema, ids)

    kept = [name for name in kept if name not in left_out]
    own = [columns[name] for name in kept]
    outcomes, doubts = _leaks(profiles, schema, options, own, (owners, varying), listed)
    if doubts:
        flag = repr(",".join(doubts))
        raise InputError(
            f"{log.path} has columns that a request may not have: {_reasons(doubts)}. Use --ignore "
            f"{flag} if so, or --known-before {flag} for what a request has when it is scored."
        )
    before = [name for name in kept if name not in outcomes]
    roles = _roles(log, schema, before, owners, lists, set(map(fold, options.known_before)))
    verdicts: Verdicts = {name: [Finding(name, reason)] for name, reason in left_out.items()}
    verdicts |= {name: [replace(columns[name], role=role)] for name, role in roles.items()}

    past = {name for name in outcomes if name in lists and name not in owners}
    if schema.layout == Layout.IMPRESSIONS:
        unwanted = set(map(fold, options.ignore))
        labels = list(dict.fromkeys(x.column for x in schema.labels))
        labels = [name for name in labels if fold(name) not in unwanted]
        past = _varying(log, parse_label(log, schema.labels[0], schema), list(outcomes))
        past |= _varying(log, "true", labels)
        graded = profiles.of(name for name in labels if name in past)
        verdicts |= {each.name: [column_of(each, Role.HISTORY)] for each in graded}
    for name, reason in outcomes.items():
        verdicts[name] = [Finding(name, reason, name in past)]
        verdicts[name] += [replace(columns[name], role=Role.HISTORY)] * (name in past)
    return verdicts


def _owners(
    log: Relation, schema: Schema, names: Sequence[str], lists: Collection[str] = ()
) -> tuple[dict[str, Role], set[str]]:
    """The columns that the item or the user determines, and those seen to vary for an item."""
    by_item = determined_by(log, log.get(schema.item), names)
    by_user = determined_by(log, log.get(schema.user), [x for x in names if not by_item[x]])
    owners = {name: Role.ITEM for name in names if by_item[name]}
    owners |= {name: Role.USER for name in names if by_user.get(name) and name not in lists}
    return owners, {name for name in names if by_item[name] is False}


def _listed(
    columns: Iterable[Column], schema: Schema, items: Relation | None, users: Relation | None
) -> Attributes:
    """Those of the columns that come from --items and --users."""
    own = [c for c in columns if c.name not in schema.keys]
    return [
        (table, role, [c.name for c in own if c.role == role and table.find(c.name)])
        for table, role in ((items, Role.ITEM), (users, Role.USER))
        if table
    ]


def _leaks(
    profiles: Profiles,
    schema: Schema,
    options: DataOptions,
    columns: Sequence[Column],
    ownership: tuple[Mapping[str, Role], Collection[str]],
    attributes: Attributes,
) -> tuple[dict[str, str], dict[str, str]]:
    """The outcomes among the log's `columns`, and what is in doubt there or among `attributes`.

    Each comes with its reason. `ownership` is as `_owners` gives it.
    """
    log, (owners, varying) = profiles.table, ownership
    known = set(map(fold, options.known_before))
    declared = known | set(map(fold, options.user_columns))
    own = [each for each in columns if fold(each.name) not in declared]
    suspects = [
        Suspect(column, profile, column.name in owners, column.name in varying)
        for column, profile in zip(own, profiles.of(each.name for each in own), strict=True)
    ]
    positives = {label.name: parse_label(log, label, schema) for label in schema.labels}
    outcomes, labels = find_outcomes(log, schema, positives, suspects)
    doubts = {
        name: f"it may be known only after the impression, and give away {label!r}"
        for name, label in labels.items()
    }
    keys = {Role.ITEM: schema.item, Role.USER: str(schema.user)}
    in_log = [(log, role, [x for x in owners if owners[x] == role]) for role in keys]
    for table, role, names in attributes + in_log * schema.layout.is_log:
        names = [name for name in names if fold(name) not in known and name not in outcomes]
        for name, label in counted_from_labels(log, keys[role], positives, table, names):
            doubts.setdefault(name, f"it seems to be computed from these rows' own {label!r}")
    return outcomes, doubts


def _reasons(reasons: Mapping[str, str]) -> str:
    names: dict[str, list[str]] = {}
    for name, why in reasons.items():
        names.setdefault(why, []).append(repr(name))
    return "; ".join(
        f"{', '.join(own)}, as {why if len(own) == 1 else why.replace('it', 'each', 1)}"
        for why, own in names.items()
    )


def refuse_outcomes(
    profiles: Profiles,
    schema: Schema,
    options: DataOptions,
    items: Relation | None,
    users: Relation | None,
) -> None:
    """Where the columns are settled already, one that has begun to leak cannot be left out."""
    if not schema.labels:
        return
    log, listed = profiles.table, _listed(schema.columns, schema, items, users)
    others = {*schema.keys, *(name for *_, names in listed for name in names)}
    in_log = [c for c in schema.columns if c.name not in others and log.find(c.name)]
    own = [c for c in in_log if c.role in (Role.CANDIDATE, Role.CONTEXT)]
    owners, varying = _owners(log, schema, [c.name for c in own])
    owners |= {c.name: c.role for c in in_log if c.role in (Role.ITEM, Role.USER)}
    outcomes, doubts = _leaks(profiles, schema, options, own, (owners, varying), listed)
    if leaks := outcomes | doubts:
        raise InputError(
            f"In {log.path}, the model must not read {_reasons(leaks)}. Mend the file, train a new "
            f"model without that, or give --known-before {','.join(leaks)!r} if a request has it."
        )


def _roles(
    log: Relation,
    schema: Schema,
    names: Sequence[str],
    owners: Mapping[str, Role],
    lists: Mapping[str, str],
    known_before: Collection[str],
) -> dict[str, Role]:
    if schema.layout == Layout.TABLE:
        return dict.fromkeys(names, Role.CANDIDATE)
    roles = {x: Role.ITEM if x in lists else owners[x] for x in names if x in lists or x in owners}
    if schema.layout == Layout.EVENTS:  # a sampled negative has no rating and no price paid
        roles |= {x: Role.HISTORY for x in names if x not in roles and fold(x) not in known_before}
    rest = [name for name in names if name not in roles]
    for name, is_shared in determined_by(log, _request(log, schema, lists), rest).items():
        if schema.layout == Layout.SAMPLES and not schema.time:
            is_shared = is_shared or None  # several requests may have had one history
        if is_shared is None:  # a request can give one value for all candidates, not the reverse
            is_shared = names_the_request(name)
        if not is_shared and schema.layout == Layout.EVENTS:
            raise InputError(
                f"--known-before cannot take {name!r}: a sampled negative has no value for it. If "
                'all candidates share it, give it role = "context" in a --schema file.'
            )
        roles[name] = Role.CONTEXT if is_shared else Role.CANDIDATE
    return roles


def _request(log: Relation, schema: Schema, lists: Mapping[str, str]) -> str:
    """SQL for what the rows of one request have in common."""
    history = lists.get(schema.item)
    moment = request_column(log, schema) or schema.time or history
    return f"({log.get(schema.user or history)} || ' ' || {log.get(moment)})"


def _varying(log: Relation, where: str, names: Sequence[str]) -> set[str]:
    """The columns that have more than one value in some rows."""
    found: set[str] = set()
    for batch in in_batches(names):
        tests = ", ".join(f"min(hash({log[name]})) < max(hash({log[name]}))" for name in batch)
        found |= {name for name, varies in zip(batch, log.one(tests, where), strict=True) if varies}
    return found


def _could_be_id(profile: Profile, column: Column, owned: Collection[str], schema: Schema) -> bool:
    is_of_events = schema.has_history and column.name not in owned
    is_id = column.kind == Kind.CATEGORY or (is_of_events and profile.integers == profile.distinct)
    return is_id and profile.distinct >= MANY


def _other_names(log: Relation, schema: Schema, names: Sequence[str]) -> dict[str, str]:
    """Why each of the columns that say no more than a key does is left out."""
    reasons = {
        schema.item: "it is another name for the item",
        schema.user: "each value is one user's, like an order or a session",
    }
    found: dict[str, str] = {}
    for key in filter(None, reasons):
        rest = [name for name in names if name not in found]
        answers = determines(log, [(log[name], log[key]) for name in rest])
        found |= {name: reasons[key] for name, yes in zip(rest, answers, strict=True) if yes}
    return found


def _useless(
    table: Relation, profiles: Sequence[Profile], columns: Mapping[str, Column]
) -> dict[str, str]:
    """Why each of the columns that are no features, whatever they describe, is left out."""
    reasons = {each.name: _why_useless(each, columns[each.name]) for each in profiles}
    own = [each for each in profiles if each.source != SourceType.INDEX]
    reasons |= dict.fromkeys(row_numbers(table, own), "it numbers the rows")
    return {name: reason for name, reason in reasons.items() if reason}


def _why_useless(profile: Profile, column: Column) -> str | None:
    if profile.source == SourceType.INDEX:
        return "it is a DataFrame's index"
    if not profile.distinct:
        return "it is empty"
    if profile.is_constant:
        return "it has one value"
    if holds_dates(profile):
        return "it holds dates"
    if column.kind == Kind.CATEGORY and profile.distinct >= MANY:
        if profile.distinct > 0.8 * profile.rows:
            return "nearly every row has its own value"
        spaces = sum(each.count(" ") for each in profile.examples)
        if spaces >= 3 * len(profile.examples) and profile.distinct >= 50 * MANY:
            return "it is free text"
    return None
