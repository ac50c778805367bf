"""The model file: a descriptor as JSON."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BaseModel, Field, JsonValue, StrictInt, field_validator

from fernery.engine.members import Member
from fernery.engine.patch_member import PatchMember
from fernery.engine.ranges import RANGE_TYPES
from fernery.engine.vectors.members import VectorTree, Vocabulary
from fernery.images.levels import Levels, usual_white
from fernery.learning.patch_file import PatchMemberFile
from fernery.learning.quantizers.file import VectorTreeFile, VocabularyFile
from fernery.learning.seen import Seen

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


class DescriptorFile(BaseModel):
    format: StrictInt
    members: list[MemberFile] = Field(min_length=1, max_length=MAX_MEMBERS)
    info: dict[str, JsonValue] = Field(
        {}, description="How it was made. Codes do not depend on it."
    )
    levels: Levels | None = Field(None, description="What its thresholds were learned on.")
    seen: Seen | None = Field(None, description="Hashes of what it learned from.")

    @field_validator("format")
    @classmethod
    def _known_format(cls, version: int) -> int:
        if version != FORMAT:
            raise ValueError(f"this version of Fernery reads format {FORMAT}, not {version}")
        return version


def file_fields(
    members: Sequence[Member], info: dict[str, Any], levels: Levels | None, seen: Seen | None
) -> dict[str, Any]:
    fields: dict[str, Any] = {"format": FORMAT, "info": info}
    if levels and levels.recorded:
        fields["levels"] = levels.model_dump(exclude_defaults=True)
    fields["members"] = [_FILE_OF[type(member)].fields_of(member) for member in members]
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
        return Levels(type=type, white=top, certain=top != 65535 or contrast > 4095, recorded=False)
    if not 32 < contrast < 1e100:
        return None
    white = usual_white(contrast)
    return Levels(type="float", white=white, certain=False, dimmest=contrast, recorded=False)
