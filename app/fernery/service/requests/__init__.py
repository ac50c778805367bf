"""The kinds of job. Each is one class: the JSON that asks for it, and how it is done."""

from fernery.service.requests.base import JobRequest
from fernery.service.requests.classifier import ClassifierRequest
from fernery.service.requests.descriptor import DescriptorRequest
from fernery.service.requests.evaluation import EvaluationRequest
from fernery.service.requests.extraction import ExtractionRequest

__all__ = [
    "ClassifierRequest",
    "DescriptorRequest",
    "EvaluationRequest",
    "ExtractionRequest",
    "JobRequest",
]
