"""Prediction and evaluation: in chunks, in testing mode, and leaving the net as it was."""

from .. import checks
from ..activations import HIDDEN, OUTPUT
from ..backend import Array, Product, get_backend
from ..losses import loss
from ..structs import snapshot
from ..training import Curve, History, by_rows, classes, error_rate, in_chunks
from .model import NN, can_predict, checked


def prepare(nn: NN, x: Array) -> tuple[NN, list[Array], Array]:
    """The net, its weights on the device in the data's dtype, and the checked data."""
    nn, to_device = nn if can_predict(nn) else checked(nn), get_backend().to_device
    x = checks.samples("x", x, nn.size[0])
    return nn, [to_device(W, x.dtype) for W in nn.W], x


def _activate_units(z: Array, bias: Array, nn: NN, is_hidden: bool) -> Array:
    z += bias
    if is_hidden:
        HIDDEN[nn.activation_function].apply(z)
        if nn.dropoutFraction:
            z *= 1 - float(nn.dropoutFraction)
    return z


def layers(nn: NN, weights: list[Array], x: Array, logits: bool = True) -> list[Array]:
    """What each of `weights` gives in turn: activations, or for the last the `logits`. Nothing copies `x`."""
    backend = get_backend()
    results = []
    for l, W in enumerate(weights, 1):
        x = backend.apply(_activate_units, Product(x, W[:, 1:].T), W[:, 0], nn, l < len(weights) or not logits)
        results.append(x)
    return results


def _outputs(nn: NN, x: Array) -> Array:
    nn, weights, x = prepare(nn, x)
    return by_rows(lambda rows: OUTPUT[nn.output](layers(nn, weights, rows)[-1]), x, max(nn.size), nn.size[-1])


def nnoutput(nn: NN, x: Array) -> Array:
    """The output layer, (samples, outputs): values, or class probabilities."""
    return get_backend().like(_outputs(nn, x), x)


def nnpredict(nn: NN, x: Array) -> Array:
    """Each row's class, counted from 0."""
    return get_backend().like(classes(_outputs(nn, x)), x)


def nntest(nn: NN, x: Array, y: Array) -> tuple[float, Array]:
    """The error rate against one-hot `y`, and the indices of the wrong rows."""
    return error_rate(_outputs(nn, x), y, x)


def record(nn: NN, curve: Curve, x: Array, y: Array) -> None:
    """Append the whole set's loss, and a softmax net's error rate, to `curve`."""

    def totals(rows: slice) -> tuple[Array, Array]:
        o, _, total = loss(nn.output, layers(nn, nn.W, x[rows])[-1], y[rows], nn.huberDelta)
        wrong = (o.argmax(axis=1) != y[rows].argmax(axis=1)).sum() if nn.output == "softmax" else 0
        return total.astype("float64"), wrong

    losses, wrong = zip(*in_chunks(totals, len(x), max(nn.size)))
    curve.e.append(float(sum(losses)) / len(x))
    if nn.output == "softmax":
        curve.e_frac.append(float(sum(wrong)) / len(x))


def validation_set(nn: NN, val_x: Array, val_y: Array, dtype: object) -> tuple[Array, Array] | None:
    if val_x is None and val_y is None:
        return None
    if val_x is None or val_y is None:
        raise ValueError("got only one of val_x and val_y: give both or neither")
    val_x = checks.samples("val_x", val_x, nn.size[0]).astype(dtype, copy=False)
    return val_x, checks.targets("val_y", val_y, val_x, nn.size[-1])


def nneval(nn: NN, loss: History | None, x: Array, y: Array, val_x: Array = None, val_y: Array = None) -> History:
    """`loss` (None to start one) with the training and the validation set's scores appended."""
    nn, weights, x = prepare(checked(nn), x)
    nn.W = weights
    loss = History() if loss is None else snapshot(loss)
    record(nn, loss.train, x, checks.targets("y", y, x, nn.size[-1]))
    if validation := validation_set(nn, val_x, val_y, x.dtype):
        record(nn, loss.val, *validation)
    return loss
