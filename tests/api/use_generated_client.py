"""The main job through a generated client. `test_openapi.py` makes the client and runs this."""

import io
import sys
from pathlib import Path

if __name__ == "__main__":
    from generated import Client, models
    from generated.api.datasets import create_dataset
    from generated.api.descriptors import create_descriptor
    from generated.api.encoding import compute_codes, compute_histograms
    from generated.api.jobs import get_job
    from generated.types import File

    client = Client(sys.argv[1], raise_on_unexpected_status=True)
    archive = File(io.BytesIO(Path("train.zip").read_bytes()), "train.zip")
    form = models.CreateDatasetBody(name="generated", files=[archive])
    assert create_dataset.sync(client=client, body=form).items == 24

    request = models.DescriptorRequest(
        name="generated", dataset="generated", spec=models.PatchSpec(depth=6)
    )
    job = create_descriptor.sync(client=client, body=request)
    assert get_job.sync(job.id, client=client, wait=300).result.bins == 64

    image = Path(sys.argv[2]).read_bytes()
    pooled = compute_histograms.sync(
        "generated", client=client, body=File(io.BytesIO(image)), grid="2x2"
    )
    assert len(pooled.histograms[0]) == 4 * 64
    codes = compute_codes.sync_detailed("generated", client=client, body=File(io.BytesIO(image)))
    assert codes.content.startswith(b"\x93NUMPY")
