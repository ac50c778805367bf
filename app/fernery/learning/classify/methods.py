"""The methods that a user can name, each from a table of vectors to a head."""

import warnings
from collections.abc import Callable

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.threads import thread_map
from fernery.learning.classify.batched import batch_rows, fit_in_batches
from fernery.learning.classify.folds import assign_folds, batches
from fernery.learning.classify.heads import Head, Linear, Nearest
from fernery.learning.classify.spec import Method
from fernery.learning.classify.tables import Rows
from fernery.learning.stages import Staged, run_here

_SVM_SPREAD = 10  # the mean squared distance from the centre
_SHRINKAGES = (0.9, 0.5, 0.1, 0.01)  # the most cautious wins a tie


def scores_of(head: Head, vectors: Array) -> Array:
    return np.stack(thread_map(head.scores, vectors))


def fit_on_part(method: Method, rows: Rows, part: Array) -> tuple[Head, Array]:
    """A head for some of the rows, and the classes that its scores are of."""
    part = part[rows.classes[part].argsort(kind="stable")]
    present, classes = np.unique(rows.classes[part], return_inverse=True)
    if len(present) == 1:
        return Linear(np.zeros_like(rows.vectors[:1]), np.zeros(1, np.float32)), present
    return METHODS[method](Rows(rows.vectors[part], classes, rows.units[part])), present


def _svm(rows: Rows) -> Linear:
    """The hinge loss with C = 1, each class against the rest.

    C means nothing without a scale, and normalised histograms lie so close together that it would
    learn almost nothing from them. So all are first multiplied by one number, to a set spread.
    """
    from scipy.sparse import csr_matrix
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    sparse = csr_matrix(rows.vectors, dtype=np.float64)
    centre = rows.vectors.mean(axis=0, dtype=np.float64)
    spread = sparse.data @ sparse.data / len(rows.vectors) - centre @ centre
    scale = np.sqrt(_SVM_SPREAD / max(spread, 1e-9))
    sparse *= scale
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.filterwarnings("ignore", "The number of unique classes")
        svm = LinearSVC(C=1, loss="hinge", tol=0.1, random_state=0)  # the tolerance of LIBLINEAR
        svm.fit(sparse, rows.classes)
    signs = np.array([-1, 1] if len(svm.classes_) == 2 else [1])
    weights = (signs[:, None] * svm.coef_ * scale).astype(np.float32, order="C")
    return Linear(weights, (signs * svm.intercept_).astype(np.float32))


def lda_heads(vectors: Array, classes: Array) -> Callable[[float], Linear]:
    """Linear discriminants for each shrinkage s of the covariance: (1 - s) S + s mean(diag S) I.

    S is never formed when the vectors are longer than they are many. Classes are equally likely.
    """
    centre = vectors.mean(axis=0)
    means = np.stack([vectors[classes == c].mean(axis=0) for c in range(classes.max() + 1)])
    scatter = (vectors - means[classes]) / np.float32(np.sqrt(len(vectors)))
    means -= centre
    wide = scatter.shape[1] > len(scatter)
    variances, axes = np.linalg.eigh(scatter @ scatter.T if wide else scatter.T @ scatter)
    variances = variances.clip(0)
    # With one image a class there is no scatter, and the means' own spread sets the scale.
    level = (float(variances.sum()) or float((means**2).sum()) or 1.0) / vectors.shape[1]

    def head(shrinkage: float) -> Linear:
        floor, kept = shrinkage * level, 1 - shrinkage
        inverse = (axes / (kept * variances + floor)) @ axes.T
        if wide:  # Woodbury's identity
            weights = (means - kept * means @ scatter.T @ inverse @ scatter) / floor
        else:
            weights = means @ inverse
        return Linear(weights, -np.vecdot(weights, means / 2 + centre))

    return head


def _lda(rows: Rows) -> Linear:
    folds = assign_folds(rows.classes, rows.units, 3, np.random.default_rng(0))
    right = np.zeros(len(_SHRINKAGES))
    for unseen in (folds == fold for fold in np.unique(folds) if folds.any()):
        present, classes = np.unique(rows.classes[~unseen], return_inverse=True)
        heads = map(lda_heads(rows.vectors[~unseen], classes), _SHRINKAGES)
        scores = [rows.vectors[unseen] @ head.weights.T + head.bias for head in heads]
        right += (present[np.argmax(scores, axis=2)] == rows.classes[unseen]).sum(axis=1)
    return lda_heads(rows.vectors, rows.classes)(_SHRINKAGES[right.argmax()])


def _ridge(rows: Rows) -> Linear:
    sets = batches(rows.classes, batch_rows(rows.vectors.shape[1]), np.random.default_rng(0))

    def rows_of(batch: Array) -> Staged[Callable[[], Rows]]:
        yield from ()
        return lambda: Rows(*(values[batch] for values in rows))

    return run_here(fit_in_batches(rows_of, sets, rows.classes, rows.units, head_only=True)).head


METHODS: dict[Method, Callable[[Rows], Head]] = {
    "nn-l1": lambda rows: Nearest(rows.vectors, rows.classes, "l1"),
    "nn-chi2": lambda rows: Nearest(rows.vectors, rows.classes, "chi2"),
    "svm": _svm,
    "lda": _lda,
    "ridge": _ridge,
}
"""The rows are float32 and sorted by class."""
