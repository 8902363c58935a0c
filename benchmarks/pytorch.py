"""The cases in PyTorch, with the data in one tensor, fused SGD, and no loss read back during an epoch."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from torch import nn

from .cases import Case, Work


class _TanhOpt(nn.Module):
    def forward(self, z: torch.Tensor) -> torch.Tensor:
        return 1.7159 * torch.tanh(z * (2 / 3))


class _MaxInPlace(nn.Module):
    def forward(self, a: torch.Tensor) -> torch.Tensor:
        return nn.functional.max_unpool2d(*nn.functional.max_pool2d(a, 2, return_indices=True), 2)


def _net(case: Case) -> nn.Sequential:
    sizes, layers = case.sizes, []
    if case.family == "cae":
        up, down = nn.Conv2d(1, sizes[1], 5, padding=4), nn.Conv2d(sizes[1], 1, 5)
        return nn.Sequential(up, nn.Sigmoid(), _MaxInPlace(), down, nn.Sigmoid()).to(memory_format=torch.channels_last)
    if case.family == "cnn":
        for before, maps in pairwise((1, *sizes[1:])):
            layers += [nn.Conv2d(before, maps, 5), nn.Sigmoid(), nn.AvgPool2d(case.scale)]
        net = nn.Sequential(*layers, nn.Flatten(), nn.Linear(sizes[-1] * math.prod(case.maps[-1]), 10), nn.Sigmoid())
        return net.to(memory_format=torch.channels_last)
    if case.family == "sae" and not case.predict:
        sizes = (*sizes, sizes[0])
    for a, b in pairwise(sizes):
        layers += [
            nn.Linear(a, b),
            nn.Softplus() if case.variant else _TanhOpt() if case.family == "nn" else nn.Sigmoid(),
        ]
    return nn.Sequential(*layers[:-1], nn.Identity() if case.family == "dedis" else nn.Sigmoid())


def _sample(z: torch.Tensor) -> torch.Tensor:
    return z.sigmoid_().gt_(torch.rand_like(z))  # Faster than torch.bernoulli.


def _contrastive_divergence(
    v1: torch.Tensor, weights: list[torch.Tensor], velocities: list[torch.Tensor]
) -> torch.Tensor:
    (W, b, c), (vW, vb, vc), rate = weights, velocities, 0.1 / len(v1)

    h1 = _sample(torch.addmm(c, v1, W.T))
    v2 = _sample(torch.addmm(b, h1, W))
    h2 = torch.addmm(c, v2, W.T).sigmoid_()
    vW.addmm_(h1.to(W.dtype).T, v1, beta=0.5, alpha=rate).addmm_(h2.to(W.dtype).T, v2.to(W.dtype), alpha=-rate)
    error = v1 - v2
    vb.mul_(0.5).add_(error.sum(0), alpha=rate)
    vc.mul_(0.5).add_((h1 - h2).sum(0), alpha=rate)
    torch._foreach_add_(weights, velocities)
    return error.square().sum()


@torch.inference_mode()
def _anneal(case: Case, device: str) -> float:
    """The annealed importance sampling of a binary RBM, with as many steps as ours and its two trial runs take."""
    visible, hidden = case.sizes
    W, b, c = (0.01 * torch.randn(shape, device=device) for shape in ((hidden, visible), visible, hidden))
    logits, totals = W.new_zeros(case.batch, hidden), W.new_zeros(case.batch)
    for old, new in pairwise(torch.linspace(0, 1, case.samples * 3 // 2 + 1).square().tolist()):
        h = _sample(logits)
        pull = torch.addmm(b, h, W)
        z = torch.add(b, pull, alpha=new)
        gain = nn.functional.softplus(z) - nn.functional.softplus(torch.add(b, pull, alpha=old))
        totals += gain.sum(1) + (new - old) * (h @ c)
        logits = torch.addmm(c, _sample(z), W.T, beta=new, alpha=new)
    return totals.logsumexp(0).item()


Step = Callable[[torch.Tensor], torch.Tensor]


def _capture_graph(step: Step, batch_size: int) -> Step:
    """`step` as the replay of a CUDA graph."""
    static_rows = torch.arange(batch_size, device="cuda")
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step(static_rows)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = step(static_rows)

    def replay_step(rows: torch.Tensor, captured_step: Step = step) -> torch.Tensor:
        """`captured_step` keeps the graph's tensors alive."""
        static_rows.copy_(rows)
        graph.replay()
        return loss

    return replay_step


def prepare(case: Case, variant: str = "eager", device: str = "cpu") -> Work | None:
    if variant == "graph" and (case.predict or case.family in ("likelihood", "dbn")):
        return None
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    if case.family == "likelihood":
        return lambda: _anneal(case, device)
    x, y = (torch.from_numpy(a).to(device) for a in case.data())
    x = x[:, None] if case.family in ("cnn", "cae") else x
    net = _net(case).to(device, x.dtype)
    optimizer = torch.optim.SGD(
        net.parameters(), 1e-4, momentum=0 if case.family in ("cnn", "cae") else 0.5, fused=True
    )

    def loss(inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        if case.family == "sae":
            inputs = inputs * (torch.rand_like(inputs) > 0.5)
        return nn.functional.mse_loss(net(inputs), targets, reduction="sum") / (2 * len(inputs))

    loss, divergence = (torch.compile(f) if variant == "compile" else f for f in (loss, _contrastive_divergence))

    def run_epoch(step: Step) -> float:
        for rows in torch.randperm(len(x), device=device).split(case.batch):
            value = step(rows)
        return value.item()

    def descend(rows: torch.Tensor) -> torch.Tensor:
        optimizer.zero_grad()
        inputs = x.index_select(0, rows)
        value = loss(inputs, inputs if case.family in ("sae", "cae") else y.index_select(0, rows))
        value.backward()
        optimizer.step()
        return value.detach()

    def create_rbm(data: torch.Tensor, hidden_count: int) -> tuple[Step, list[torch.Tensor]]:
        shapes = ((hidden_count, data.shape[1]), data.shape[1], hidden_count)
        weights, velocities = ([x.new_zeros(shape) for shape in shapes] for _ in range(2))

        def train_batch(rows: torch.Tensor) -> torch.Tensor:
            return divergence(data.index_select(0, rows), weights, velocities)

        return train_batch, weights

    @torch.no_grad()
    def pretrain() -> None:
        data = x
        for hidden_count in case.sizes[1:]:
            step, (W, _, c) = create_rbm(data, hidden_count)
            run_epoch(step)
            if hidden_count != case.sizes[-1]:
                data = torch.addmm(c, data, W.T).sigmoid_()

    @torch.inference_mode()
    def predict() -> torch.Tensor:
        return torch.cat([net(part) for part in x.split(250 if case.family == "cnn" else len(x))]).cpu()

    if variant == "graph":
        step = create_rbm(x, case.sizes[1])[0] if case.family == "rbm" else descend
        return partial(run_epoch, _capture_graph(step, case.batch))
    return predict if case.predict else pretrain if case.family in ("rbm", "dbn") else partial(run_epoch, descend)
