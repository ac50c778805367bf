"""What the OpenAPI document says beyond the endpoints' signatures."""

from collections.abc import Iterable
from typing import Annotated, Any

from fastapi import Body, Path, Query
from pydantic import BaseModel

from fernery.api import problems
from fernery.api.access import needs_key
from fernery.api.calls import LONGEST_IDEMPOTENCY_KEY
from fernery.formats.outputs import FORMATS

Document = dict[str, Any]

DescriptorRef = Annotated[
    str,
    Path(description="An id or a name.", openapi_examples={"shipped": {"value": "lbp-8-2"}}),
]
Ref = Annotated[
    str, Path(description="An id or a name.", openapi_examples={"samples": {"value": "samples"}})
]
Cursor = Annotated[str | None, Query(description="The `next_cursor` of the page before.")]
Limit = Annotated[int, Query(ge=1, le=1000)]

_FILE = {"type": "string", "format": "binary", "contentMediaType": "application/octet-stream"}

IDEMPOTENT: Document = {
    "parameters": [
        {
            "name": "Idempotency-Key",
            "in": "header",
            "description": "A repeat of a call with the same key makes nothing new.",
            "schema": {"type": "string", "maxLength": LONGEST_IDEMPOTENCY_KEY},
        }
    ]
}


def examples(**bodies: Document) -> Any:
    """Named JSON bodies that work as they are, once the sample dataset is made."""
    return Body(openapi_examples={name: {"value": body} for name, body in bodies.items()})


def _form(fields: Document, required: Iterable[str] = ()) -> Document:
    files = {"files": {"type": "array", "items": _FILE}}
    schema = {"type": "object", "properties": files | fields, "required": ["files", *required]}
    return {"multipart/form-data": {"schema": schema}}


def _body(description: str, content: Document) -> Document:
    return {"requestBody": {"description": description, "required": True, "content": content}}


def takes_images(description: str, *, mask: bool = False) -> Document:
    form = _form({"mask": _FILE} if mask else {})
    return _body(description, {"application/octet-stream": {"schema": _FILE}} | form)


def takes_dataset_form(fields: type[BaseModel]) -> Document:
    schema = fields.model_json_schema()
    description = "Images, archives of class folders, `.npy` or `.npz` arrays, and label tables."
    return IDEMPOTENT | _body(description, _form(schema["properties"], schema.get("required", ())))


def takes_file(description: str, media_type: str, example: Document | None = None) -> Document:
    content = {"schema": {"type": "object"}, "example": example} if example else {"schema": _FILE}
    return IDEMPOTENT | _body(description, {media_type: content})


def gives(*media_types: str, json: type[BaseModel] | None = None) -> dict[int | str, Document]:
    """For `responses=`: files of these types, and with `json` that model too."""
    files = {media: {"schema": _FILE} for media in media_types if media != "application/json"}
    if json is None:
        return {200: {"content": files}}
    return {200: {"model": json, "content": files}}


def media_types(formats: Iterable[str]) -> list[str]:
    return [media for name in formats for media in FORMATS[name].media_types]


def _simplify(schema: Any) -> None:
    """Reword what client generators cannot read: tuples, and an object as a union's default."""
    if isinstance(schema, dict):
        if items := schema.pop("prefixItems", None):
            alike = all(item == items[0] for item in items)
            schema["items"] = items[0] if alike else {"anyOf": items}
        if isinstance(schema.get("default"), dict) and "oneOf" in schema:
            del schema["default"]
        schema = list(schema.values())
    if isinstance(schema, list):
        for part in schema:
            _simplify(part)


def complete(document: Document) -> Document:
    """Say that every failure is a problem, and which calls take the API key."""
    components = document["components"]
    problem = problems.Problem.model_json_schema(ref_template="#/components/schemas/{model}")
    components["schemas"] |= {**problem.pop("$defs"), "Problem": problem}
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    _simplify(components["schemas"])
    components["securitySchemes"] = {"apiKey": {"type": "http", "scheme": "bearer"}}

    content = {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"]["4XX"] = {"description": "Refused", "content": content}
            operation["responses"]["5XX"] = {"description": "Failed", "content": content}
            if needs_key(path):
                operation["security"] = [{"apiKey": []}, {}]
    return document
