"""BIDS file names, by the official schema."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import takewhile
from typing import Any, NamedTuple


@cache
def schema() -> Any:
    from bidsschematools.schema import load_schema

    return load_schema()


@cache
def _keys() -> dict[str, str]:
    """Each entity's key in a file's name, in the order that they must have there."""
    return {entity: schema().objects.entities[entity].name for entity in schema().rules.entities}


@cache
def _pair() -> re.Pattern[str]:
    return re.compile(f"({'|'.join(_keys().values())})-({schema().objects.formats.label.pattern})")


@cache
def allowed(datatype: str, suffix: str) -> frozenset[str]:
    """The keys that a subject's derived image may have. None, if BIDS does not know the suffix."""
    return frozenset(
        _keys()[entity]
        for rule in schema().rules.files.deriv.imaging.values()
        if suffix in rule.suffixes and datatype in rule.datatypes and "template" not in rule.entities
        for entity in rule.entities
    )


@cache
def suffixes() -> set[str]:
    return {suffix.value for suffix in schema().objects.suffixes.values()}


def datatypes() -> set[str]:
    return set(schema().objects.datatypes)


def entities_in(text: str) -> dict[str, str]:
    """The parts of `text`, between underscores, that are entities."""
    return {match[1]: match[2] for part in text.split("_") if (match := _pair().fullmatch(part))}


def joined(entities: dict[str, str]) -> str:
    return "_".join(f"{key}-{entities[key]}" for key in _keys().values() if key in entities)


def visit_in(text: str) -> dict[str, str]:
    """The subject, and any session, that `text` starts with."""
    entities = entities_in(text) if text.startswith("sub-") else {}
    return {key: entities[key] for key in ("sub", "ses") if key in entities and "sub" in entities}


def visit_name(folders: Sequence[str], entities: dict[str, str]) -> str:
    """``sub-01_ses-a``, after the `folders` that tell one data set from another."""
    visit = {key: label for key, label in entities.items() if key in ("sub", "ses")}
    sites = takewhile(lambda folder: not folder.startswith(("sub-", "ses-")), folders)
    return "/".join([*(site for site in sites if not re.fullmatch(r"(anat|dwi)\d*|raw_?data", site)), joined(visit)])


class Name(NamedTuple):
    entities: dict[str, str]
    suffix: str


def parse(stem: str) -> Name | None:
    """None, unless `stem` is a subject, further pairs of a key and a label, and a suffix."""
    *pairs, suffix = stem.split("_")
    if not pairs or not visit_in(pairs[0]) or not suffix.isalnum() or not all("-" in pair for pair in pairs):
        return None
    return Name(entities_in(stem), suffix)
