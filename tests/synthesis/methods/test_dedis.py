import numpy as np
from small import OPTIONS, error

import dedis
from dedis.metrics import paper_scores
from dedis.scans.prepare import prepare


def test_pretraining_beats_a_random_start(cohort):
    def losses(epochs):
        options = {"pixel": 6, "epochs": 4, "rbm_epochs": epochs, "top_epochs": epochs}
        return dedis.train(cohort, "t1", "flair", "dedis", options=options).method.losses["fine-tuning"]

    assert losses(20)[-1] < 0.8 * losses(0)[-1]


def test_the_nets_own_output_follows_its_input(models, unseen):
    pair = prepare(unseen["t1"], unseen["flair"]).pair()
    output, grid = models["dedis"].method.predict(pair.brain).raw
    own, of_other_slices = (paper_scores(a, pair, grid)["NCC"].mean() for a in (output, np.roll(output, 12, 0)))
    assert own > 0.9 > of_other_slices + 0.1


def test_a_sparse_net_is_smaller_and_as_good(models, cohort, unseen, tmp_path):
    sparse = dedis.train(cohort, "t1", "flair", "dedis", options=OPTIONS["dedis"] | {"sparsity": 0.9})
    assert all(np.mean(W[:, 1:] == 0) >= 0.9 for W in sparse.method.nn.W)
    for name, model in (("sparse", sparse), ("dense", models["dedis"])):
        model.save(tmp_path / name)
    assert (tmp_path / "sparse").stat().st_size < 0.4 * (tmp_path / "dense").stat().st_size
    assert error(sparse, unseen) < 1.25 * error(models["dedis"], unseen)
