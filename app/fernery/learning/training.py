"""From a spec and examples to a descriptor. A new kind of descriptor is added to `Spec`."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, TypeAdapter

from fernery.engine.threads import thread_map
from fernery.errors import InvalidInputError
from fernery.learning.classics import BriefSpec, BsifSpec, LbpSpec, LpqSpec, LqpSpec
from fernery.learning.descriptor import Descriptor
from fernery.learning.examples import Examples
from fernery.learning.patch_spec import PatchSpec
from fernery.learning.progress import Progress, silent, within
from fernery.learning.quantizers.spec import QuantizerSpec
from fernery.learning.recipe import Recipe
from fernery.learning.usage import code_usage
from fernery.learning.validation import validated

_USAGE_IMAGES = 16


def _patch_by_default(fields: Any) -> Any:
    return {"kind": "patch"} | fields if isinstance(fields, dict) else fields


Spec = Annotated[
    PatchSpec | LbpSpec | BriefSpec | LpqSpec | LqpSpec | BsifSpec | QuantizerSpec,
    Field(discriminator="kind"),
    BeforeValidator(_patch_by_default),
]
_SPECS: TypeAdapter[Recipe] = TypeAdapter(Spec)


def parse_spec(fields: dict[str, Any]) -> Recipe:
    return validated(_SPECS.validate_python, fields, "invalid_spec")


def train(
    images: Iterable[Any] | None = None,
    labels: Iterable[Any] | None = None,
    *,
    progress: Progress = silent,
    **spec: Any,
) -> Descriptor:
    """Learn a descriptor. The keywords are the fields of a spec.

    `images` is a list of arrays, or one (N, h, w) array; if that has the size of the support, each
    entry is one training patch. Kinds that learn nothing, such as LBP, need none.
    """
    recipe = parse_spec(spec)
    return learn(recipe, None if images is None else Examples.from_arrays(images, labels), progress)


def learn(spec: Recipe, examples: Examples | None, progress: Progress = silent) -> Descriptor:
    spec.check(examples)
    count = spec.part_count(examples)
    parts = [
        spec.learn_part(examples, part, within(progress, part / count, (part + 1) / count))
        for part in range(count)
    ]
    return assemble(spec, examples, parts)


def assemble(spec: Recipe, examples: Examples | None, parts: Sequence[Descriptor]) -> Descriptor:
    """Join the parts, in order, and record how the whole was made."""
    whole = Descriptor.join(parts)
    info: dict[str, Any] = {"spec": spec.model_dump(mode="json")}
    if examples is not None and spec.needs_data:
        info["data"] = {"images": len(examples), "classes": len(examples.classes)}
        if examples.known_keys or examples.stack is None:  # hashing patches outlasts learning
            info["data"]["fingerprint"] = examples.fingerprint
    usage = [entry for part in parts for entry in part.info.get("usage", ())]
    if examples is not None and not usage:
        usage = _usage_on(whole, examples)
    return Descriptor(whole.members, info | ({"usage": usage} if usage else {}))


def _usage_on(descriptor: Descriptor, examples: Examples) -> list[dict[str, Any]]:
    """Code usage on a few of the images, where learning did not count it along the way."""

    def count(index: int) -> Any:
        try:
            return descriptor.histogram(examples.read(index, descriptor.color), norm="none")
        except InvalidInputError:  # too small to encode, or of too many codes to count
            return None

    if descriptor.bins > 2**20:
        return []
    by_content = np.argsort(examples.keys)[:_USAGE_IMAGES].tolist()
    counted = [counts for counts in thread_map(count, by_content) if counts is not None]
    if not counted:
        return []
    bins = [member.bins for member in descriptor.members]
    return list(map(code_usage, np.split(np.sum(counted, axis=0), np.cumsum(bins)[:-1]), bins))
