"""From a spec and examples to a descriptor. A new kind of descriptor is added to `Spec`."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, TypeAdapter

from fernery.engine.threads import thread_map
from fernery.errors import InvalidInputError
from fernery.images.raster import ReadOptions
from fernery.learning.classics import BriefSpec, BsifSpec, LbpSpec, LpqSpec, LqpSpec
from fernery.learning.descriptor import Descriptor
from fernery.learning.examples import Examples
from fernery.learning.patch_spec import PatchSpec
from fernery.learning.progress import Progress, silent, within
from fernery.learning.quantizers.spec import QuantizerSpec
from fernery.learning.recipe import Recipe
from fernery.learning.seen import MOST_IMAGES, Seen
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
    levels: Any = None,
    bands: Any = None,
    progress: Progress = silent,
    **spec: Any,
) -> Descriptor:
    """Learn a descriptor. The other keywords are the fields of a spec.

    `images` is a list of images, or one (N, h, w) array; if that has the size of the support, each
    entry is one training patch. Kinds that learn nothing, such as LBP, need none.
    """
    recipe = parse_spec(spec)
    if images is None:
        return learn(recipe, None, progress)
    if isinstance(images, np.ndarray) and images.shape[1:] == recipe.smallest_image and not bands:
        images = images[..., None]  # patches, however narrow
    examples = Examples.from_arrays(
        images,
        labels,
        options=ReadOptions.of(levels, bands),
        labelled=recipe.needs_labels,
        features=spec.get("features") == "own",
    )
    return learn(recipe, examples, progress)


def learn(
    spec: Recipe, examples: Examples | None, progress: Progress = silent, to_keep: bool = True
) -> Descriptor:
    """One that is not `to_keep` has no record of how it was made."""
    spec.check(examples)
    count = spec.part_count(examples)
    parts = [
        spec.learn_part(examples, part, within(progress, part / count, (part + 1) / count))
        for part in range(count)
    ]
    if to_keep:
        return assemble(spec, examples, parts)
    levels = examples.levels if examples and spec.has_thresholds else None
    return Descriptor(Descriptor.join(parts).members, levels=levels)


def assemble(spec: Recipe, examples: Examples | None, parts: Sequence[Descriptor]) -> Descriptor:
    """Join the parts, in order, and record how the whole was made."""
    whole = Descriptor.join(parts)
    info: dict[str, Any] = {"spec": spec.model_dump(mode="json")}
    levels = seen = None
    if examples is not None and spec.needs_data:
        info["data"] = {"images": len(examples), "classes": len(examples.classes)}
        levels = examples.levels if spec.has_thresholds else None
        if len(examples) <= MOST_IMAGES or not examples.are_patches:  # or hashing outlasts learning
            info["data"]["fingerprint"] = examples.fingerprint
        if len(examples) <= MOST_IMAGES:
            seen = Seen.of(examples)
    usage = [entry for part in parts for entry in part.info.get("usage", ())]
    if examples is not None and not usage:
        usage = _usage_on(Descriptor(whole.members, levels=levels), examples)
    return Descriptor(whole.members, info | ({"usage": usage} if usage else {}), levels, seen)


def relearning_spec(descriptor: Descriptor) -> Recipe | None:
    """How to learn a descriptor again, if its file says so."""
    try:
        return parse_spec(descriptor.info.get("spec"))  # type: ignore[arg-type]
    except InvalidInputError:  # an imported descriptor can say anything of itself
        return None


def has_seen(descriptor: Descriptor, examples: Examples, or_copies: bool = True) -> bool:
    """Whether it learned from any of these images, their groups or copies of them.

    Where its file does not list what it learned from, it has if it used labels.
    """
    if seen := descriptor.seen:
        return seen.shares_images_with(examples) or (
            or_copies and seen.shares_copies_with(examples)
        )
    spec, data = relearning_spec(descriptor), descriptor.info.get("data")
    if spec and spec.needs_labels:
        return True
    return isinstance(data, dict) and data.get("fingerprint") == examples.fingerprint


def _usage_on(descriptor: Descriptor, examples: Examples) -> list[dict[str, Any]]:
    """Code usage on a few of the images, where learning did not count it along the way."""

    def count(index: int) -> Any:
        try:
            return descriptor.histogram(examples.load(index, descriptor.color), norm="none")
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
