"""Learning a descriptor. A part is a tree, or whatever else its recipe can learn alone."""

from pydantic import Field

from fernery.learning.descriptor import Descriptor
from fernery.learning.examples import Examples
from fernery.learning.patch_spec import PatchSpec
from fernery.learning.progress import Progress
from fernery.learning.training import Spec, assemble
from fernery.service.inputs import Inputs
from fernery.service.records import Name
from fernery.service.registry import Descriptors
from fernery.service.requests.base import JobRequest, NewModel, Parts, Plan


class DescriptorRequest(JobRequest):
    kind = "descriptor"
    registry = Descriptors

    name: Name
    dataset: str | None = Field(None, description="Left out where nothing is learned.")
    spec: Spec = PatchSpec()

    def plan(self, inputs: Inputs) -> Plan:
        examples = self._examples(inputs)
        self.spec.check(examples)
        return Plan(self.spec.part_count(examples), self.spec.cost(examples))

    def run_part(self, inputs: Inputs, part: int, progress: Progress) -> bytes:
        return self.spec.learn_part(self._examples(inputs), part, progress).to_json()

    def finish(self, inputs: Inputs, parts: Parts, job_id: str) -> NewModel:
        examples = self._examples(inputs)
        descriptor = assemble(self.spec, examples, [*map(Descriptor.from_json, parts())])
        if self.dataset is None or examples is None or not self.spec.needs_data:
            return NewModel(descriptor, {})
        data = inputs.training_facts(self.dataset, examples) | descriptor.info.get("data", {})
        return NewModel(descriptor, {"data": data}, examples.keys)

    def _examples(self, inputs: Inputs) -> Examples | None:
        if self.dataset is None:
            return None
        return inputs.training_set(self.dataset, labelled=self.spec.needs_labels)
