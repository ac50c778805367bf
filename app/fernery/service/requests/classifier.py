"""Fitting a classifier, in stages. A part is one trial of a design, or some images' vectors."""

from pydantic import Field

from fernery.learning import classify
from fernery.learning.classify import ClassifierSpec
from fernery.learning.descriptor import Descriptor
from fernery.learning.examples import Examples
from fernery.learning.progress import Progress
from fernery.learning.stages import Staged
from fernery.service.inputs import Inputs
from fernery.service.records import Name
from fernery.service.registry import Classifiers
from fernery.service.requests.base import JobRequest, NewModel, Plan


class ClassifierRequest(JobRequest, ClassifierSpec):
    kind = "classifier"
    registry = Classifiers
    staged = True

    name: Name
    dataset: str
    descriptor: str | None = Field(None, description="Left out, one is learned for the task.")

    def plan(self, inputs: Inputs) -> Plan:
        examples = self._examples(inputs)
        classify.check(self, examples, self._descriptor(inputs))
        return Plan(1, classify.cost(self, examples))

    def stages(self, inputs: Inputs, progress: Progress) -> Staged[NewModel]:
        examples, descriptor = self._examples(inputs), self._descriptor(inputs)
        classifier = yield from classify.fit_in_stages(examples, self, descriptor, progress)
        facts = inputs.training_facts(self.dataset, examples)
        spec = self.model_dump(mode="json", exclude={"name", "dataset"}, exclude_none=True)
        return NewModel(classifier, {"data": facts | classifier.info["data"], "spec": spec})

    def _examples(self, inputs: Inputs) -> Examples:
        return inputs.training_set(self.dataset, labelled=True)

    def _descriptor(self, inputs: Inputs) -> Descriptor | None:
        return None if self.descriptor is None else inputs.descriptor(self.descriptor)
