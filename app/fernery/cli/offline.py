"""The commands that work on files, with no service."""

import csv
import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fernery.cli.terminal import progress_bar
from fernery.errors import InvalidInputError

if TYPE_CHECKING:
    from fernery.formats.outputs import Format
    from fernery.images.raster import ReadOptions

Images = Annotated[list[Path], typer.Argument(help="Image files, folders or archives.")]
DescriptorName = Annotated[
    str, typer.Argument(help="A shipped descriptor's name, or a model file.")
]
Border = Annotated[str, typer.Option(help="valid, reflect, edge or wrap.")]

Levels = Annotated[
    str | None, typer.Option(help="The values of black and white, where files do not say: 0-4095.")
]
Bands = Annotated[str | None, typer.Option(help="Which bands to read, from 0: 2 or 3,2,1.")]


def _output(help: str) -> Any:
    return typer.Option("--output", "-o", help=help)


def _spec_field(help: str, default: str) -> Any:
    return typer.Option(help=help, show_default=default)


def train(
    output: Annotated[Path, _output("The model file to write.")],
    images: Annotated[
        list[Path] | None,
        typer.Argument(help="Images, or a folder or archive of class folders. LBP needs none."),
    ] = None,
    support: Annotated[int | None, _spec_field("The side of a patch.", "7")] = None,
    depth: Annotated[int | None, _spec_field("Tests a code: 2^depth codes.", "8")] = None,
    objective: Annotated[str | None, _spec_field("entropy, gain or random.", "entropy")] = None,
    trees: Annotated[int | None, _spec_field("The size of the forest.", "1")] = None,
    seed: Annotated[int | None, _spec_field("For every random choice.", "0")] = None,
    spec: Annotated[str, typer.Option(help="Any spec, as JSON. Options add to it.")] = "{}",
    levels: Levels = None,
    bands: Bands = None,
) -> None:
    """Learn a descriptor."""
    from fernery.cli.files import training_examples
    from fernery.learning.training import learn, parse_spec

    options = _given(support=support, depth=depth, objective=objective, trees=trees, seed=seed)
    try:
        recipe = parse_spec(json.loads(spec) | options)
    except (json.JSONDecodeError, TypeError):
        raise InvalidInputError(f"--spec is a JSON object, not {spec!r}.") from None
    _check_folder(output)
    if not images:
        learn(recipe, None).save(output)
        return
    with (
        training_examples(
            images, _reading(levels, bands), labelled=recipe.needs_labels
        ) as examples,
        progress_bar("Learning") as progress,
    ):
        learn(recipe, examples, progress).save(output)


def encode(
    descriptor: DescriptorName,
    images: Images,
    output: Annotated[Path, _output("A .csv, .npy, .npz or .json file to write.")],
    grid: Annotated[str, typer.Option(help="Rows and columns of cells.")] = "1x1",
    pyramid: Annotated[str | None, typer.Option(help="Several grids: 1x1,2x2,4x4.")] = None,
    cell: Annotated[str | None, typer.Option(help="Cells of this many pixels: 64x64.")] = None,
    norm: Annotated[str, typer.Option(help="l1, none, l2 or hellinger.")] = "l1",
    border: Border = "valid",
    levels: Levels = None,
    bands: Bands = None,
) -> None:
    """Write one histogram an image."""
    import numpy as np

    from fernery.cli.files import map_images
    from fernery.formats.outputs import Histograms
    from fernery.learning.pooling import pooling_of
    from fernery.learning.shipped import load

    model, format = load(descriptor), _format_of(output, "histograms")
    pooling = pooling_of(grid=grid, pyramid=pyramid, cell=cell, norm=norm, border=border)
    with progress_bar("Encoding") as progress:
        found = map_images(
            images,
            model.color,
            _reading(levels, bands),
            lambda image: (image.shape[:2], model.pool(image, pooling)),
            progress,
        )
    files, pooled = zip(*found, strict=True)
    shapes, rows = zip(*pooled, strict=True)
    if len(set(map(pooling.grids, shapes))) > 1:
        raise InvalidInputError("With --cell, the images must be of one size. Use --grid.")
    result = Histograms(files, np.stack(rows), model.layout(pooling, shapes[0]))
    with output.open("wb") as file:
        file.writelines(format.write(result))


def codes(
    descriptor: DescriptorName,
    image: Annotated[Path, typer.Argument(help="An image file.")],
    output: Annotated[Path, _output("A .npy, .png or .json file, or .npz for every member.")],
    member: Annotated[int, typer.Option(help="Whose codes.")] = 0,
    border: Border = "valid",
    frame: Annotated[int | None, typer.Option(help="Which page, of a file with several.")] = None,
    preview: Annotated[bool, typer.Option("--preview", help="A coloured PNG to look at.")] = False,
    levels: Levels = None,
    bands: Bands = None,
) -> None:
    """Write an image's code map."""
    from fernery.cli.running import read_settings
    from fernery.formats.outputs import FORMATS, Codes
    from fernery.images.files import decode_raster
    from fernery.learning.pooling import pooling_of
    from fernery.learning.shipped import load

    model, format = load(descriptor), _format_of(output, "codes")
    format = FORMATS["preview"] if preview else format
    most = read_settings().max_pixels
    pixels = decode_raster(
        image.read_bytes(),
        color=model.color,
        frame=frame,
        max_pixels=most,
        options=_reading(levels, bands),
    )
    chosen = None if format.every_member else member
    pieces = list(format.write(Codes.of(model, pixels, chosen, pooling_of(border=border).border)))
    with output.open("wb") as file:
        file.writelines(pieces)


def fit(
    images: Annotated[list[Path], typer.Argument(help="A folder or archive of class folders.")],
    output: Annotated[Path, _output("The classifier file to write (.npz).")],
    descriptor: Annotated[str | None, _spec_field("A name or a model file.", "learned")] = None,
    method: Annotated[str, typer.Option(help="auto, ridge, lda, svm, nn-l1 or nn-chi2.")] = "auto",
    grid: Annotated[str | None, _spec_field("Rows and columns of cells.", "chosen")] = None,
    seed: Annotated[int, typer.Option(help="For every random choice.")] = 0,
    levels: Levels = None,
    bands: Bands = None,
) -> None:
    """Fit a classifier. What is left out is chosen by cross-validation."""
    from fernery.cli.files import training_examples
    from fernery.learning import classify
    from fernery.learning.shipped import load
    from fernery.learning.validation import validated

    options = _given(method=method, grid=grid, seed=seed)
    spec = validated(classify.ClassifierSpec.model_validate, options, "invalid_spec")
    model = load(descriptor) if descriptor else None
    _check_folder(output)
    with (
        training_examples(images, _reading(levels, bands), labelled=True) as examples,
        progress_bar("Fitting") as progress,
    ):
        classifier = classify.fit(examples, spec, model, progress)
    classifier.save(output)
    typer.echo(json.dumps(classifier.info, indent=2))


def predict(
    classifier: Annotated[Path, typer.Argument(help="A file from `fit`, or from an export.")],
    images: Images,
    reject_below: Annotated[
        float | None, typer.Option(min=0, max=1, help="Give less familiar images no label.")
    ] = None,
    familiarity: Annotated[
        bool, typer.Option("--familiarity", help="Add the columns familiarity and familiar.")
    ] = False,
    levels: Levels = None,
    bands: Bands = None,
) -> None:
    """Print each image's label, as CSV, and name the unfamiliar images on standard error."""
    from fernery.cli.files import map_images
    from fernery.formats.outputs import as_text
    from fernery.learning.classify import Classifier

    model = Classifier.from_bytes(classifier.read_bytes())
    model = model.with_labels(model.names)
    with progress_bar("Predicting") as progress:
        found = map_images(
            images,
            model.needs_color,
            _reading(levels, bands),
            lambda image: model.predict_one(image, reject_below),
            progress,
        )
    rows = [("file", "label", "familiarity", "familiar")]
    rows += [(f, p.label, f"{p.familiarity:.3f}", str(p.familiar).lower()) for f, p in found]
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerows(map(as_text, row if familiarity else row[:2]) for row in rows)
    for file, prediction in found:
        if not prediction.familiar:
            typer.echo(f"Unfamiliar: {file!r} is unlike the training images.", err=True)


def _reading(levels: str | None, bands: str | None) -> "ReadOptions":
    from fernery.images.raster import ReadOptions

    return ReadOptions.of(levels, bands)


def _given(**options: object) -> dict[str, object]:
    return {name: value for name, value in options.items() if value is not None}


def _check_folder(output: Path) -> None:
    """Before the work, and not after it."""
    if not os.access(output.parent, os.W_OK):
        raise InvalidInputError(f"Cannot write in the folder {output.parent}.")


def _format_of(output: Path, holding: str) -> "Format":
    from fernery.formats.outputs import FORMATS

    _check_folder(output)
    able = {each.suffix: each for each in reversed(FORMATS.values()) if getattr(each, holding)}
    if output.suffix.lower() not in able:
        raise InvalidInputError(f"The output's name must end in one of {', '.join(sorted(able))}.")
    return able[output.suffix.lower()]
