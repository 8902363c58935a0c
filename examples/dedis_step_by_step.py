"""The paper's network from dltoolbox calls, in the order that the paper tells it."""

import numpy as np
from matplotlib import pyplot
from scans import arguments

import dedis
from dedis.cohort.names import canonical
from dedis.methods.dedis import DedisSettings, training_slices
from dedis.metrics import zscore_slices
from dedis.scans.prepare import prepare
from dltoolbox import Opts, dbnsetup, dbntrain, dbnunfoldpair, nnoutput, nntrain

args, rng = arguments(__doc__), np.random.default_rng(0)
contrasts, settings = [canonical(args.source), canonical(args.target)], DedisSettings(pixel=6 if args.simulated else 2)
subjects = [s for s in dedis.find_subjects(args.cohort, contrasts) if not s.lacks(contrasts)]
unseen, *known = (prepare(*map(subject.file, contrasts)).pair() for subject in subjects)

# 1. Axial slices in one box, with their mirrors, each z-scored and laid out as a row. One subject is held out.
sources, targets = training_slices(known, settings)
x, y = zscore_slices(sources)[0], zscore_slices(targets)[0]
hidden = round(0.285 * x.shape[1])
scale = 2250 / hidden  # A net that is smaller than the paper's bears higher rates.

# 2. A deep belief net for each contrast: a Gaussian RBM under a Bernoulli RBM.
dbns = []
for slices in (x, y):
    opts = Opts(numepochs=5, alpha=0.02, momentum=0.5)
    dbn = dbnsetup([hidden, hidden // 2], slices, opts, visible="gaussian", weight_std=0.01, rng=rng)
    dbn.rbm[0].alpha = 0.001 * scale
    dbns.append(dbntrain(dbn, slices, opts, rng=rng))

# 3. Up the source's DBN and down the target's: one net of five layers.
nn = dbnunfoldpair(*dbns)

# 4. Fine-tuning, from each source slice to its target slice.
nn.learningRate, nn.momentum = 0.003 * scale, 0.9
nn = nntrain(nn, x, y, Opts(numepochs=20, evaluate=False), rng=rng)

# 5. Synthesis is one forward pass.
sources, targets = training_slices([unseen], settings, box=list(sources.shape[1:]))
x, y = zscore_slices(sources)[0], zscore_slices(targets)[0]
output = nnoutput(nn, x)
print(f"{nn.size}: NCC {np.mean(zscore_slices(output)[0] * y):.3f} on {subjects[0].name}, who was held out")

figure, axes = pyplot.subplots(1, 3, figsize=(8, 3.6), layout="constrained")
for ax, (title, rows) in zip(axes, {"source": x, "truth": y, "DEDIS": output}.items()):
    ax.imshow(rows[len(rows) // 4].reshape(sources.shape[1:]), cmap="gray", origin="lower")
    ax.set(title=title, xticks=[], yticks=[])
figure.savefig(args.output / "dedis_step_by_step.png")
