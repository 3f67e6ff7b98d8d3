"""NeuroMorph in PyTorch, as the peer in eval/speed.py. Our weights give our outputs.

It is batched, with autocast around the networks alone. A block is either PyTorch Geometric's
EdgeConv, whose layers run once for each edge, or factored as ours is, so that the first layer runs
once for each vertex. The pooled vector enters as a bias for each graph.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import EdgeConv
from torch_geometric.typing import OptTensor

AREA = 0.44
LENGTH_GAIN = 4.0


@dataclass
class Meshes:
    """Meshes of one size. `edges` holds PyG's (j, i) rows, numbered through the whole batch."""

    vertices: Tensor
    normals: Tensor
    geodesics: Tensor
    edges: Tensor

    @classmethod
    def repeating(cls, surface: Any, count: int, device: str) -> "Meshes":
        """`count` copies of one of our surfaces, without its padding."""
        n = int(np.sum(surface.mask))
        tails, heads = np.asarray(surface.edges.source), np.asarray(surface.edges.target)
        real = np.asarray(surface.edges.mask) & (tails < n)
        edges = np.stack([heads[real], tails[real]])[:, np.argsort(tails[real], kind="stable")]
        arrays = surface.vertices[:n], surface.normals[:n], surface.geodesics[:n, :n]
        return cls(
            *(torch.tensor(np.asarray(x), device=device).repeat(count, 1, 1) for x in arrays),
            repeat_edges(torch.tensor(edges, device=device).long(), count, n),
        )


def repeat_edges(edges: Tensor, count: int, vertices: int) -> Tensor:
    offsets = vertices * torch.arange(count, device=edges.device)
    return (edges[:, None] + offsets[:, None]).flatten(1)


def linear(kernel: np.ndarray, bias: np.ndarray | None = None) -> nn.Linear:
    layer = nn.Linear(*kernel.shape, bias=bias is not None)
    layer.weight.data = torch.tensor(np.ascontiguousarray(kernel.T))
    if bias is not None:
        layer.bias.data = torch.tensor(bias)
    return layer


class Block(EdgeConv):
    def __init__(self, params: dict[str, np.ndarray], factored: bool) -> None:
        # Tensor cores want widths that are multiples of 8.
        self.padding = -len(params["centre"]) % 8
        parts = [params[name] for name in ("centre", "difference")]
        kernel = np.vstack([np.pad(part, ((0, self.padding), (0, 0))) for part in parts])
        super().__init__(nn.Identity(), aggr="max")
        self.factored = factored
        first = "pooled" not in params
        self.nn = linear(kernel, params["bias"] if first else None)
        self.second = linear(params["kernel"])
        self.pooled = None if first else linear(params["pooled"], params["bias"])

    def forward(self, x: Tensor, edges: Tensor, pooled: Tensor | None = None) -> Tensor:
        x = functional.pad(x, (0, self.padding))
        bias = None if self.pooled is None else self.pooled(pooled)
        if self.factored:
            return self.by_vertex(x, edges, bias)
        # propagate_type: (x: Tensor, bias: OptTensor)
        return self.propagate(edges, x=x.flatten(0, 1), bias=bias).unflatten(0, x.shape[:2])

    def by_vertex(self, x: Tensor, edges: Tensor, bias: OptTensor) -> Tensor:
        centre, difference = self.nn.weight.chunk(2, dim=1)
        own = functional.linear(x, centre - difference, self.nn.bias)
        own = (own if bias is None else own + bias[:, None]).flatten(0, 1)
        theirs = functional.linear(x, difference).flatten(0, 1).index_select(0, edges[0])
        (hidden, shortcut), (more, passed) = own.chunk(2, dim=-1), theirs.chunk(2, dim=-1)
        messages = self.second((hidden.index_select(0, edges[1]) + more).relu()) + passed
        owners = edges[1, :, None].expand_as(messages)
        best = torch.full_like(shortcut, -torch.inf).scatter_reduce(0, owners, messages, "amax")
        return (best + shortcut).unflatten(0, x.shape[:2])

    def message(self, x_i: Tensor, x_j: Tensor, bias: OptTensor) -> Tensor:
        both = self.nn(torch.cat([x_i, x_j - x_i], dim=-1))
        if bias is not None:
            both = (both.unflatten(0, (len(bias), -1)) + bias[:, None]).flatten(0, 1)
        hidden, shortcut = both.chunk(2, dim=-1)
        return self.second(hidden.relu()) + shortcut


class EdgeNetwork(nn.Module):
    def __init__(self, params: dict[str, Any], factored: bool) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            Block(params[f"block_{k}"], factored) for k in range(len(params) - 1)
        )
        self.head = linear(params["head"]["kernel"], params["head"]["bias"])

    def forward(self, raw: Tensor, edges: Tensor, bfloat16: bool) -> Tensor:
        raw = raw.bfloat16() if bfloat16 else raw
        with torch.autocast(raw.device.type, torch.bfloat16, enabled=bfloat16):
            x = self.blocks[0](raw, edges)
            for block in self.blocks[1:]:
                x = x + 0.5 * block(torch.cat([x, raw], dim=-1), edges, x.amax(dim=1))
        return self.head(x.float())


def nearest_rotations(m: Tensor) -> Tensor:
    """Horn's quaternion, by squaring his 4 × 4 matrix. `torch.linalg.svd` is slow on a GPU."""
    m = m / (m.square().sum((1, 2), keepdim=True).sqrt() + 1e-30)
    trace = m.diagonal(dim1=1, dim2=2).sum(1)[:, None, None]
    spin = (m - m.mT)[:, [2, 0, 1], [1, 2, 0]][:, None]
    identity = torch.eye(3, device=m.device)
    top = torch.cat([trace + 1, spin], 2)
    power = torch.cat([top, torch.cat([spin.mT, m + m.mT + (1 - trace) * identity], 2)], 1)
    for _ in range(10):
        power = (power[:, :, None] * power[:, None]).sum(-1)
        power = power / power.diagonal(dim1=1, dim2=2).sum(1)[:, None, None]
    # That leaves q qᵀ, in which the rotation is linear.
    scalar, axis, outer = power[:, :1, :1], power[:, :1, 1:], power[:, 1:, 1:]
    cross = torch.linalg.cross(identity[None], axis)
    return (2 * scalar - 1) * identity + 2 * (outer + cross)


def arap_energy(rest: Tensor, deformed: Tensor, edges: Tensor) -> Tensor:
    before, after = (x[edges[0]] - x[edges[1]] for x in (rest, deformed))
    with torch.no_grad():
        products = after[:, :, None] * before[:, None]
        sums = rest.new_zeros(len(rest), 3, 3).index_add(0, edges[1], products)
        rotations = nearest_rotations(sums)
    return 0.5 * ((rotations[edges[1]] * before[:, None]).sum(-1) - after).square().sum()


class NeuroMorph(nn.Module):
    def __init__(self, params: dict[str, Any], sharpness: float, factored: bool) -> None:
        super().__init__()
        self.encoder = EdgeNetwork(params["encoder"], factored)
        self.interpolator = EdgeNetwork(params["interpolator"], factored)
        self.sharpness = sharpness

    def cosines(self, x: Meshes, y: Meshes, bfloat16: bool) -> Tensor:
        def features(meshes: Meshes) -> Tensor:
            raw = torch.cat([LENGTH_GAIN * meshes.vertices, meshes.normals], dim=-1)
            return functional.normalize(self.encoder(raw, meshes.edges, bfloat16), dim=-1)

        return features(x) @ features(y).mT

    def frames(self, x: Meshes, goals: Tensor, steps: int, bfloat16: bool) -> tuple[Tensor, Tensor]:
        """steps × batch × n × 3 positions at equal times up to 1, and the edges of them all."""
        batch, n, _ = goals.shape
        times = (torch.arange(1, steps + 1, device=goals.device) / steps).view(-1, 1, 1, 1)
        lengths = LENGTH_GAIN * torch.cat([x.vertices, goals - x.vertices], dim=-1)
        raw = torch.cat([lengths.expand(steps, -1, -1, -1), times.expand(-1, batch, n, 1)], dim=-1)
        edges = repeat_edges(x.edges, steps, batch * n)
        velocity = 0.02 * self.interpolator(raw.flatten(0, 1), edges, bfloat16)
        return x.vertices + times * velocity.unflatten(0, (steps, batch)), edges

    def infer(self, x: Meshes, y: Meshes, steps: int, bfloat16: bool) -> tuple[Tensor, ...]:
        """The frames, the maps in both directions and the confidence."""
        cosines = self.cosines(x, y, bfloat16)
        goals = (self.sharpness * cosines).softmax(-1) @ y.vertices
        confidence, forward = cosines.max(-1)
        frames, _ = self.frames(x, goals, steps, bfloat16)
        return frames, forward, cosines.argmax(-2), confidence.clamp(0, 1)

    def loss(self, x: Meshes, y: Meshes, steps: int, geodesic: bool, bfloat16: bool) -> Tensor:
        scores = self.sharpness * self.cosines(x, y, bfloat16)
        soft = scores.softmax(-1)
        goals = soft @ y.vertices
        frames, edges = self.frames(x, goals, steps, bfloat16)
        misses = frames[-1] - goals, scores.mT.softmax(-1) @ frames[-1] - y.vertices
        total = 201 * sum(miss.square().sum(-1).mean() for miss in misses)
        earlier = torch.cat([x.vertices[None], frames[:-1]])
        total += 4 * arap_energy(earlier.flatten(0, 2), frames.flatten(0, 2), edges) / len(goals)
        if geodesic:
            total += 50 * functional.mse_loss(soft @ y.geodesics @ soft.mT, x.geodesics)
        return AREA * total
