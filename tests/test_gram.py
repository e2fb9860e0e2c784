"""Every operator for the kernel matrix agrees with the dense matrix, on any set of rows."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

import convexreg as cr
from convexreg.kernels import RBF, Polynomial
from convexreg.linalg.gram import ComputedGram, CurvesGram, Gram, IndexedGram, LinearGram, NarrowRBFGram, StoredGram

N = 400  # more than one tile
rng = np.random.default_rng(0)
X = rng.normal(size=(N, 6)) * (rng.random((N, 6)) < 0.7)
K = rbf_kernel(X, gamma=0.2)
INDEX, MIX = rng.integers(N // 2, size=N), rng.normal(size=(N, 2))
BASES = {
    "stored": (lambda: StoredGram(K), K),
    "linear": (lambda: LinearGram(X), X @ X.T),
    "linear, sparse": (lambda: LinearGram(sparse.csr_array(X)), X @ X.T),
    "narrow": (lambda: NarrowRBFGram(RBF(gamma=0.2), X), K),
    "computed, no cache": (lambda: ComputedGram(RBF(gamma=0.2), X, 0), K),
    "computed, small cache": (lambda: ComputedGram(RBF(gamma=0.2), X, 4 * N * 20), K),
    "computed, whole cache": (lambda: ComputedGram(RBF(gamma=0.2), X, 4 * N * N), K),
    "computed, sparse": (lambda: ComputedGram(RBF(gamma=0.2), sparse.csr_array(X), 4 * N * 20), K),
    "computed, polynomial": (lambda: ComputedGram(Polynomial(2, 1, 0.1), X, 0), polynomial_kernel(X, None, 2, 0.1, 1)),
}
VIEWS = {
    "itself": lambda gram, K: (gram, K),
    "indexed": lambda gram, K: (IndexedGram(gram, INDEX), K[np.ix_(INDEX, INDEX)]),
    "curves": lambda gram, K: (CurvesGram(gram, INDEX, MIX), K[np.ix_(INDEX, INDEX)] * (MIX @ MIX.T)),
}
SETS = [np.zeros(0, int), np.array([7]), np.array([9, 3, 9, 9, 0]), np.arange(N), rng.integers(N, size=N)]


def test_every_operator_is_listed():
    listed = {type(view(make(), matrix)[0]) for make, matrix in BASES.values() for view in VIEWS.values()}
    assert listed == set(Gram.__subclasses__())


@pytest.mark.parametrize("float32", [False, True], ids=["exact", "rough"])
@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("base", BASES)
def test_an_operator_is_its_matrix(base, view, float32):
    make, matrix = BASES[base]
    gram, matrix = VIEWS[view](make(), matrix)
    error = (1e-5 if float32 else 1e-13) * np.abs(matrix).max()
    assert_allclose(gram.diagonal, matrix.diagonal(), atol=1e-12)
    for rows, columns in product([*SETS, None], SETS):
        wanted = (matrix if rows is None else matrix[rows])[:, columns]
        for weights in (np.cos(np.arange(len(columns))), np.zeros(len(columns))):
            found = gram.product(columns, weights, rows, float32)
            assert found.shape == (len(wanted),)
            assert found.dtype.kind == "f"
            assert_allclose(found, wanted @ weights, rtol=0, atol=error * np.abs(weights).sum())
        if rows is not None:
            block = gram.block(rows, columns, float32)
            assert (block.shape, block.dtype) == (wanted.shape, np.float32 if float32 else np.float64)
            assert np.abs(block - wanted).max(initial=0) <= error
    for beta in (np.zeros(N), np.eye(N)[7], np.cos(np.arange(N))):
        assert_allclose(gram.times(beta), matrix @ beta, rtol=0, atol=N * error)


@pytest.mark.parametrize("seed", [2, 5, 14])
def test_a_wide_kernel_that_exceeds_the_cache(seed):
    """In these fits rows leave the free set while none join, which asks for an empty block."""
    random = np.random.RandomState(seed)
    X = random.normal(size=(900, 3)) @ random.normal(size=(3, 30)) + 0.3 * random.normal(size=(900, 30))
    X /= X.std(axis=0)
    y = np.sin(X[:, 0]) + 0.3 * random.normal(size=900)
    K = rbf_kernel(X, gamma=1 / (30 * X.var()))
    stored = cr.SVR(C=10, kernel="precomputed").fit(K, y).predict(K)
    assert_allclose(cr.SVR(C=10, cache_size=0.5).fit(X, y).predict(X), stored, atol=1e-7)
