"""What folders say about the files in them: `[wrapper/][split/]label/[group/]file`."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from fernery.formats.names import clean_label, split_named


class Place(NamedTuple):
    label: str | None
    group: str | None
    split: str | None


def places(paths: Sequence[str], known_labels: Collection[str] = ()) -> list[Place]:
    """The place of each path of one folder tree.

    >>> places(["set/train/oak/a/1.png", "set/test/elm/1.png"])
    [Place(label='oak', group='a', split='train'), Place(label='elm', group=None, split='test')]
    """
    folders = [path.split("/")[:-1] for path in paths]
    splits: list[str | None] = [None] * len(paths)
    while names := {chain[0] for chain in folders if chain}:
        if not any(splits) and _are_splits(names, folders):
            splits = [split_named(chain[0]) if chain else None for chain in folders]
            folders = [
                chain[1:] if split else [] for chain, split in zip(folders, splits, strict=True)
            ]
        elif len(names) == 1 and names.isdisjoint(known_labels) and _mostly_nested(folders):
            folders = [chain[1:] for chain in folders]
        else:
            break

    second_names = {chain[1] for chain in folders if len(chain) > 1}
    if second_names == {"images"}:  # the same in every class, so not a group
        folders = [chain[:1] + chain[2:] for chain in folders]
    if not any(splits) and len(second_names) > 1 and all(map(split_named, second_names)):
        splits = [split_named(chain[1]) if len(chain) > 1 else None for chain in folders]
        folders = [chain[:1] + chain[2:] for chain in folders]
    return [
        Place(_name_at(chain, 0), _name_at(chain, 1), split)
        for chain, split in zip(folders, splits, strict=True)
    ]


def _are_splits(names: set[str], folders: list[list[str]]) -> bool:
    """A `train` among `car` and `ship` is a class; beside `test`, with classes inside, a split."""
    splits = Counter(map(split_named, names))
    inside = [chain for chain in folders if chain and split_named(chain[0])]
    if None not in splits:
        return len(splits) > 1 or _mostly_nested(inside)
    return len(splits) > 2 and _mostly_nested(inside)


def _mostly_nested(folders: list[list[str]]) -> bool:
    return 2 * sum(len(chain) > 1 for chain in folders) > len(folders)


def _name_at(chain: list[str], level: int) -> str | None:
    return clean_label(chain[level]) if level < len(chain) else None
