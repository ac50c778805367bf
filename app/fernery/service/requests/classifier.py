"""Fitting a classifier, in one part: each step of its search depends on the last."""

from pydantic import Field

from fernery.learning import classify
from fernery.learning.classify import Classifier, ClassifierSpec
from fernery.learning.descriptor import Descriptor
from fernery.learning.examples import Examples
from fernery.learning.progress import Progress
from fernery.service.inputs import Inputs
from fernery.service.records import Name
from fernery.service.registry import Classifiers
from fernery.service.requests.base import JobRequest, NewModel, Parts, Plan


class ClassifierRequest(JobRequest, ClassifierSpec):
    kind = "classifier"
    registry = Classifiers

    name: Name
    dataset: str
    descriptor: str | None = Field(None, description="Left out, one is learned for the task.")

    def plan(self, inputs: Inputs) -> Plan:
        examples = self._examples(inputs)
        classify.check(self, examples, self._descriptor(inputs))
        return Plan(1, classify.cost(self, examples))

    def run_part(self, inputs: Inputs, part: int, progress: Progress) -> bytes:
        examples, descriptor = self._examples(inputs), self._descriptor(inputs)
        return classify.fit(examples, self, descriptor, progress).to_bytes()

    def finish(self, inputs: Inputs, parts: Parts, job_id: str) -> NewModel:
        classifier = Classifier.from_bytes(next(parts()))
        facts = inputs.training_facts(self.dataset, self._examples(inputs))
        spec = self.model_dump(mode="json", exclude={"name", "dataset"}, exclude_none=True)
        return NewModel(classifier, {"data": facts | classifier.info["data"], "spec": spec})

    def _examples(self, inputs: Inputs) -> Examples:
        return inputs.training_set(self.dataset, labelled=True)

    def _descriptor(self, inputs: Inputs) -> Descriptor | None:
        return None if self.descriptor is None else inputs.descriptor(self.descriptor)
