"""The peer of the HTTP benchmark: an LBP histogram service, as FastAPI's guide would have it."""

import io

import numpy as np
from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from PIL import Image
from skimage.feature import local_binary_pattern

app = FastAPI()


def lbp_histogram(data: bytes) -> list[float]:
    image = np.asarray(Image.open(io.BytesIO(data)).convert("L"))
    codes = local_binary_pattern(image, 8, 2).astype(np.intp)
    return (np.bincount(codes.ravel(), minlength=256) / codes.size).tolist()


@app.post("/histograms")
async def histograms(request: Request) -> dict[str, list[list[float]]]:
    return {"histograms": [await run_in_threadpool(lbp_histogram, await request.body())]}
