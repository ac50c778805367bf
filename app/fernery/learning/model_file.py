"""The model file: a descriptor as JSON."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BaseModel, Field, JsonValue, StrictInt, field_validator

from fernery.engine.members import Member
from fernery.engine.patch_member import PatchMember
from fernery.engine.vectors.members import VectorTree, Vocabulary
from fernery.learning.patch_file import PatchMemberFile
from fernery.learning.quantizers.file import VectorTreeFile, VocabularyFile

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

    @field_validator("format")
    @classmethod
    def _known_format(cls, version: int) -> int:
        if version != FORMAT:
            raise ValueError(f"this version of Fernery reads format {FORMAT}, not {version}")
        return version


def file_fields(members: Sequence[Member], info: dict[str, Any]) -> dict[str, Any]:
    fields = [_FILE_OF[type(member)].fields_of(member) for member in members]
    return {"format": FORMAT, "info": info, "members": fields}
