"""Learn local binary image descriptors with decision trees and ferns, on a CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fernery.engine.vectors.features import Features as Features
    from fernery.images.sources import dense_sift as dense_sift
    from fernery.images.sources import read_image as read_image
    from fernery.learning.classify import Classifier as Classifier
    from fernery.learning.classify import fit_classifier as fit_classifier
    from fernery.learning.classify import load_classifier as load_classifier
    from fernery.learning.classify import overlay as overlay
    from fernery.learning.descriptor import Descriptor as Descriptor
    from fernery.learning.evaluation import evaluate as evaluate
    from fernery.learning.pooling import Pooling as Pooling
    from fernery.learning.shipped import load as load
    from fernery.learning.shipped import shipped_names as shipped_names
    from fernery.learning.training import train as train

# Names load on first use, so that the command line starts without numba.
_HOMES = {
    "Classifier": "learning.classify",
    "Descriptor": "learning.descriptor",
    "Features": "engine.vectors.features",
    "Pooling": "learning.pooling",
    "dense_sift": "images.sources",
    "evaluate": "learning.evaluation",
    "fit_classifier": "learning.classify",
    "load": "learning.shipped",
    "load_classifier": "learning.classify",
    "overlay": "learning.classify",
    "read_image": "images.sources",
    "shipped_names": "learning.shipped",
    "train": "learning.training",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fernery' has no attribute {name!r}")
    return getattr(import_module(f"fernery.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES])
