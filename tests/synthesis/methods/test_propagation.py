import numpy as np
import pytest
from literal import propagate_literally

from dedis.methods.propagation.patches import propagate


@pytest.mark.parametrize(
    ("shape", "patch", "window", "k", "cell"),
    [
        ((5, 6, 7), 3, 3, 2, 4),
        ((3, 4, 4), 3, 3, 9, 2),
        ((7, 3, 4), 3, 5, 1, 16),
        ((4, 7, 5), 1, 3, 1, 3),
        ((3, 4, 8), 5, 1, 3, 7),
    ],
)
def test_propagation_is_the_literal_loop_up_to_the_borders(backend, rng, shape, patch, window, k, cell):
    source, mask = rng.random(shape, np.float32), rng.random(shape) > 0.2
    arguments = (source, mask, *rng.random((2, 3, *shape)).astype(np.float16), patch, window, k, cell, (0, 0.45, 0.9))
    np.testing.assert_array_equal(propagate(*arguments), propagate_literally(*arguments))
