"""The OpenAPI document is true, and good enough to generate a client from."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from fernery.samples import sample_archive, sample_files
from tests.api.helpers import ok
from tests.serving import serve

GENERATOR = "openapi-python-client==0.29.*"  # in an environment of its own: it pins typer
REAL_NAMES = """
[[operations]]
include-path-regex = "^/v1/(datasets|classifiers)/[{]ref[}]/"
parameters = { ref = "samples" }

[[operations]]
include-path-regex = "^/v1/descriptors/[{]ref[}]/"
parameters = { ref = "lbp-8-1" }
"""


@pytest.fixture(scope="module")
def operations(client):
    paths = ok(client.get("/openapi.json")).json()["paths"]
    return {
        operation["operationId"]: operation | {"path": path}
        for path in paths
        for operation in paths[path].values()
    }


def test_operation_ids_stay_as_clients_know_them(operations):
    known = """
        add_items cancel_job check_health check_readiness compute_codes compute_evidence
        compute_histograms create_classifier create_dataset create_descriptor create_evaluation
        create_extraction create_sample_dataset delete_classifier delete_dataset delete_descriptor
        delete_evaluation delete_extraction delete_item delete_job download_job_file
        export_classifier export_descriptor get_classifier get_dataset get_descriptor get_evaluation
        get_extraction get_item get_job get_metrics get_sample get_sample_archive
        get_typical_patches import_classifier import_descriptor list_classifiers list_datasets
        list_descriptors list_evaluations list_extractions list_items list_jobs list_samples
        plot_evaluation predict preview_image preview_item
    """
    assert set(known.split()) <= set(operations)


def test_every_response_is_typed(operations):
    for name, operation in operations.items():
        for status, response in operation["responses"].items():
            schemas = [content.get("schema") for content in response.get("content", {}).values()]
            assert status == "204" or (schemas and all(schemas)), (name, status)
        assert list(operation["responses"]["4XX"]["content"]) == ["application/problem+json"]


@pytest.mark.slow
def test_the_examples_work(server, operations):
    examples = [
        (operation["path"], example["value"])
        for operation in operations.values()
        for content in operation.get("requestBody", {}).get("content", {}).values()
        for example in content.get("examples", {}).values()
    ]
    assert len(examples) >= 4
    for path, body in examples:
        renamed = {"name": f"example-{body['name']}"} if "name" in body else {}
        server.run(path, **body | renamed)


@pytest.mark.slow
def test_a_generated_client_runs_the_main_job(server, tmp_path):
    (tmp_path / "train.zip").write_bytes(sample_archive("train"))
    (tmp_path / "openapi.json").write_bytes(server.client.get("/openapi.json").content)
    isolated = ["uv", "run", "--isolated", "--no-project", "--with", GENERATOR]
    as_files = dict.fromkeys(["image/png", "application/zip"], "application/octet-stream")
    (tmp_path / "config.json").write_text(json.dumps({"content_type_overrides": as_files}))
    generate = ["generate", "--path=openapi.json", "--config=config.json", "--fail-on-warning"]
    script = Path(__file__).with_name("use_generated_client.py").read_text()
    for command in (
        ["openapi-python-client", *generate, "--meta=none", "--output-path=generated"],
        ["python", "-c", script, server.url, sample_files("test")[0]],
    ):
        subprocess.run([*isolated, *command], cwd=tmp_path, check=True)


@pytest.mark.slow
def test_schemathesis_finds_no_fault(client, classifier, tmp_path):
    checks = (
        "not_a_server_error,status_code_conformance,content_type_conformance,"
        "response_schema_conformance,unsupported_method"
    )
    # With no worker, the jobs that it makes up cost nothing.
    with serve(tmp_path / "data", workers=0, max_waiting_jobs=100_000) as server:
        ok(server.client.post("/v1/samples"), 201)
        model = client.get(f"{classifier}/export").content
        ok(server.client.post("/v1/classifiers/import?name=samples", content=model), 201)
        (tmp_path / "schemathesis.toml").write_text(REAL_NAMES)
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
        options = [
            "--seed=0",
            "--max-examples=20",
            "--generation-database=none",
            "--suppress-health-check=all",
            "--phases=examples,coverage,fuzzing",
            "--exclude-operation-id-regex=delete_(dataset|classifier)",  # the others need `samples`
            f"--checks={checks}",
        ]
        subprocess.run(command + options, cwd=tmp_path, check=True)
