"""Prometheus metrics. Labels are route templates and fixed words, so there are few of them."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from prometheus_client import Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from fernery.errors import UnavailableError
from fernery.service.core import Service

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 30, 300)

_requests = Histogram(
    "fernery_request_duration_seconds",
    "From a request's first byte to its reply's last.",
    ["method", "route", "status"],
    buckets=_SECONDS,
)
_stages = Histogram(
    "fernery_stage_duration_seconds",
    "Time in one stage of a request: receive, wait, decode, encode or write.",
    ["route", "stage"],
    buckets=_SECONDS,
)
refusals = Counter("fernery_refusals", "Requests answered with a problem.", ["status", "code"])
in_lane = Gauge("fernery_requests_in_lane", "Heavy requests, running or waiting.", ["lane"])

request_timer = cache(_requests.labels)
stage_timer = cache(_stages.labels)


class _Queue(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[GaugeMetricFamily]:
        with suppress(UnavailableError):  # the other metrics matter most when the database is away
            stats = self._service.jobs.stats()
            for name, meaning, value in (
                ("jobs_queued", "Jobs that wait for a worker.", stats.queued),
                ("jobs_running", "Jobs that a worker has begun.", stats.running),
                ("queue_age_seconds", "The longest wait so far.", stats.oldest_queued_seconds),
                ("workers", "Workers that are alive and warm.", stats.workers),
            ):
                yield GaugeMetricFamily(f"fernery_{name}", meaning, value or 0)


def report(service: Service) -> bytes:
    return generate_latest() + generate_latest(_Queue(service))
