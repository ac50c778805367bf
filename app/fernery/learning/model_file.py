"""The model file: a descriptor as JSON."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, Field, StrictInt, field_validator

from fernery.engine.mappings import Codebook
from fernery.engine.members import Member
from fernery.engine.patch_member import PatchMember
from fernery.engine.ranges import RANGE_TYPES
from fernery.engine.vectors.members import VectorTree, Vocabulary
from fernery.errors import InvalidInputError
from fernery.images.levels import Levels, usual_white
from fernery.learning.long_json import Layout, packed, parse
from fernery.learning.patch_file import PatchMemberFile
from fernery.learning.quantizers.file import VectorTreeFile, VocabularyFile
from fernery.learning.seen import Seen
from fernery.learning.validation import validated
from fernery.limits import check_model_bytes

File = TypeVar("File", bound=BaseModel)

FORMAT = 1
MAX_MEMBERS = 10_000

MemberFile = Annotated[
    PatchMemberFile | VectorTreeFile | VocabularyFile, Field(discriminator="structure")
]
_FILE_OF: dict[type, Any] = {
    PatchMember: PatchMemberFile,
    VectorTree: VectorTreeFile,
    Vocabulary: VocabularyFile,
}
"""Each has `to_member()`, and `fields_of(member)` for the way back."""

LAYOUT: Layout = {
    "members": [{"tests": [None], "table": [None], "codebook": [None], "centers": [None]}]
}
_DEEPEST_INFO = 32


def _pack_members(pieces: Iterator[list[MemberFile]]) -> list[Member]:
    members: list[Member] = []
    size = 0
    for piece in pieces:
        added = [file.to_member() for file in piece]
        members += added
        if len(members) > MAX_MEMBERS:
            raise ValueError(f"List should have at most {MAX_MEMBERS} items")
        size += sum(map(_running_bytes, added))
        check_model_bytes(size, "Use fewer members, or fewer taps or codebook bits.")
    return members


def _running_bytes(member: Member) -> int:
    """The memory that a short file can ask for: by padding of its tests, and for codebooks."""
    if not isinstance(member, PatchMember):
        return 0
    codebook = member.mapping.data_bytes if isinstance(member.mapping, Codebook) else 0
    return codebook + 8 * member.tests.weights.size


def _writable(value: Any, depth: int = 0) -> Any:
    """What every JSON library and database takes. The rest becomes text, or null for NaN."""
    if isinstance(value, dict | list) and depth == _DEEPEST_INFO:
        return json.dumps(value)
    if isinstance(value, dict):
        return {_writable(name): _writable(item, depth + 1) for name, item in value.items()}
    if isinstance(value, list):
        return [_writable(item, depth + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return str(value)
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value


Info = Annotated[dict[str, Any], AfterValidator(_writable)]
_Members = Annotated[list[MemberFile], Field(min_length=1, max_length=MAX_MEMBERS, fail_fast=True)]


class DescriptorFile(BaseModel):
    format: StrictInt
    members: Annotated[list[Member], packed(_Members, _pack_members)]
    info: Info = Field({}, description="How it was made. Codes do not depend on it.")
    levels: Levels | None = Field(None, description="What its thresholds were learned on.")
    seen: Seen | None = Field(None, description="Hashes of what it learned from.")

    @field_validator("format")
    @classmethod
    def _known_format(cls, version: int) -> int:
        if version != FORMAT:
            raise ValueError(f"this version of Fernery reads format {FORMAT}, not {version}")
        return version


def read_file(form: type[File], layout: Layout, text: bytes) -> File:
    try:
        fields = parse(text, layout)
    except ValueError as fault:
        raise InvalidInputError(f"Invalid model: {fault}.", code="invalid_model") from None
    return validated(form.model_validate, fields, "invalid_model")


def file_fields(
    members: Sequence[Member], info: dict[str, Any], levels: Levels | None, seen: Seen | None
) -> dict[str, Any]:
    """For `long_json.write`."""
    fields: dict[str, Any] = {"format": FORMAT, "info": info}
    if levels and levels.recorded:
        fields["levels"] = levels.model_dump(exclude_defaults=True)
    fields["members"] = (_FILE_OF[type(member)].fields_of(member) for member in members)
    return fields | ({"seen": seen.model_dump(mode="json")} if seen else {})


def implied_levels(members: Sequence[Member]) -> Levels | None:
    """As much as the ranges and thresholds of a file without `levels` tell."""
    patches = [m for m in members if isinstance(m, PatchMember) and m.tests.thresholds.any()]
    if len(tops := {member.source.range_top for member in patches}) != 1:
        return None
    # A threshold is a response that occurred, so some image had at least this much contrast.
    contrast = max(
        float((abs(m.tests.thresholds) / abs(m.tests.weights).sum(axis=1).clip(2) * 2).max())
        for m in patches
    )
    if top := tops.pop():
        type = "float" if top == 1 else RANGE_TYPES[top].name
        deep = top == 65535 and contrast > 4095
        known = {"certain": top != 65535 or deep, "dimmest": contrast if deep else None}
        return Levels(type=type, white=top, recorded=False, **known)
    if not 32 < contrast < 1e100:
        return None
    white = usual_white(contrast)
    return Levels(type="float", white=white, certain=False, dimmest=contrast, recorded=False)
