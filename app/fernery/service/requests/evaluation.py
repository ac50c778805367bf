"""Comparing descriptors. A part is one descriptor on one repeat."""

import json
from functools import partial

from fernery.learning.evaluation import Comparison, EvaluationResult, EvaluationSpec, summarise
from fernery.learning.progress import Progress
from fernery.service.inputs import Inputs
from fernery.service.requests.base import JobRequest, Parts, Plan


class EvaluationRequest(JobRequest, EvaluationSpec):
    kind = "evaluation"

    dataset: str
    test_dataset: str | None = None

    def plan(self, inputs: Inputs) -> Plan:
        comparison = self._comparison(inputs)
        comparison.check()
        return Plan(comparison.part_count, comparison.cost())

    def run_part(self, inputs: Inputs, part: int, progress: Progress) -> bytes:
        return json.dumps(self._comparison(inputs).run_part(part, progress)).encode()

    def finish(self, inputs: Inputs, parts: Parts, job_id: str) -> EvaluationResult:
        return summarise(self, [*map(json.loads, parts())])

    def _comparison(self, inputs: Inputs) -> Comparison:
        whole = partial(inputs.training_set, labelled=True, testing_too=True)
        examples = whole(self.dataset)
        test = None if self.test_dataset is None else whole(self.test_dataset)
        stored = {name: inputs.descriptor(name) for name in self.names}
        return inputs.once(Comparison, lambda: Comparison(self, examples, test, stored))
