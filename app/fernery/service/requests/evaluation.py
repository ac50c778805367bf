"""Comparing descriptors. A part is one descriptor on one repeat."""

import json

from fernery.learning import evaluation
from fernery.learning.evaluation import Contender, EvaluationResult, EvaluationSpec
from fernery.learning.examples import Examples
from fernery.learning.progress import Progress
from fernery.learning.training import parse_spec
from fernery.service.inputs import Inputs
from fernery.service.requests.base import JobRequest, Parts, Plan


class EvaluationRequest(JobRequest, EvaluationSpec):
    kind = "evaluation"

    dataset: str
    test_dataset: str | None = None

    def plan(self, inputs: Inputs) -> Plan:
        given = self._given(inputs)
        evaluation.check(self, *given)
        return Plan(evaluation.part_count(self), evaluation.cost(self, *given))

    def run_part(self, inputs: Inputs, part: int, progress: Progress) -> bytes:
        return json.dumps(evaluation.run_part(self, *self._given(inputs), part, progress)).encode()

    def finish(self, inputs: Inputs, parts: Parts, job_id: str) -> EvaluationResult:
        return evaluation.summarise(self, [*map(json.loads, parts())])

    def _given(self, inputs: Inputs) -> tuple[Examples, Examples | None, dict[str, Contender]]:
        examples = inputs.dataset(self.dataset).labelled.examples
        test = None
        if self.test_dataset is not None:
            test = inputs.dataset(self.test_dataset).labelled.examples
        return examples, test, {name: _contender(inputs, name) for name in self.names}


def _contender(inputs: Inputs, name: str) -> Contender:
    """One that has seen these images would flatter itself, so it is learned again on each split."""
    descriptor = inputs.descriptor(name)
    return parse_spec(descriptor.info["spec"]) if inputs.saw_inputs(name) else descriptor
