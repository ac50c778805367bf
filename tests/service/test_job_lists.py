import tracemalloc

from fernery.service.requests import EvaluationRequest
from tests.service.helpers import noise, npz, two_classes, uploads, work


def test_a_list_keeps_small_results_and_does_not_load_large_ones(service):
    labels = [f"class {number // 2}" for number in range(400)]
    service.datasets.create("few", uploads(two_classes()))
    service.datasets.create("many", uploads({"a.npz": npz(x=noise(0, (400, 9, 9)), y=labels)}))

    def evaluate(dataset):
        options = {"descriptors": ["lbp-8-1-riu2"], "method": "nn-l1"}
        return work(service, service.jobs.submit(EvaluationRequest(dataset=dataset, **options)))

    small, large = evaluate("few"), evaluate("many")
    assert len(large.result.classes) == 200
    assert service.jobs.list().items == [large.model_copy(update={"result": None}), small]

    tracemalloc.start()
    service.jobs.list()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(large.result.model_dump_json())
    assert service.jobs.get(large.id) == large
