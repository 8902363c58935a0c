"""The headline cases in the Matlab original under Octave, in its own double precision, on fewer samples."""

import subprocess

from .cases import Case

_SET_UP = {
    "dedis": "m = nnsetup(s); m.activation_function = 'sigm'; m.output = 'linear'; m.learningRate = 1e-4; y = x;",
    "nn": "m = nnsetup(s); y = rand(n, s(end));",
    "rbm": "m = dbnsetup(struct('sizes', s(2:end)), x, opts);",
    "sae": "m = saesetup(s); m.ae{1}.activation_function = 'sigm'; m.ae{1}.inputZeroMaskedFraction = 0.5;",
    "cnn": "c = @(k) struct('type', 'c', 'outputmaps', k, 'kernelsize', 5); p = struct('type', 's', 'scale', 2);"
    "x = rand(s(1), s(1), n); y = rand(10, n);"
    "m = cnnsetup(struct('layers', {{struct('type', 'i'), c(s(2)), p, c(s(3)), p}}), x, y);",
}
_TRAIN = {"rbm": "dbntrain(m, x, opts)", "sae": "saetrain(m, x, opts)", "cnn": "cnntrain(m, x, y, opts)"}


def seconds(case: Case, toolbox: str) -> float:
    """The time of a tenth of the epoch, times ten, less the evaluation that ends the original's nntrain."""
    script = f"""
        warning('off', 'all'); addpath(genpath('{toolbox.replace("'", "''")}'));
        s = {list(case.sizes)}; n = {case.samples // 10}; x = rand(n, s(1));
        opts = struct('numepochs', 1, 'batchsize', {case.batch}, 'momentum', 0.5, 'alpha', 0.1);
        {_SET_UP[case.family]}
        start = tic; m = {_TRAIN.get(case.family, "nntrain(m, x, y, opts)")}; taken = toc(start);
        if isfield(m, 'ae'), m = m.ae{{1}}; y = x; end
        if isfield(m, 'W'), start = tic; nnff(m, x, y); taken -= toc(start); end
        printf('\\n%g', taken);"""
    printed = subprocess.run(["octave", "-qf", "--eval", script], capture_output=True, text=True, check=True).stdout
    return 10 * float(printed.split()[-1])
