"""The point network in PyTorch, as the peer in eval/speed.py. Our weights give our outputs.

It is batched, with points along the rows, and uses PyTorch's fused attention.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_neuromorph import linear

HEADS, HEAD_WIDTH, VECTORS = 4, 16, 8
MIXED = (VECTORS, 16, 16, 4, 4, 4)


def by_head(scalars: Tensor, *parts: Tensor) -> Tensor:
    """Scalars of batch × n × heads·16, then parts of batch × n × c × heads, for attention."""
    first = scalars.unflatten(-1, (HEADS, HEAD_WIDTH))
    rest = [part.expand(*first.shape[:2], -1, HEADS).mT for part in parts]
    return functional.pad(
        torch.cat([first, *rest], dim=-1), (0, 24 - 16 - sum(p.shape[2] for p in parts))
    ).transpose(1, 2)


class Block(nn.Module):
    """Vectors are batch × n × 3 × channels."""

    def __init__(self, params: dict[str, np.ndarray]) -> None:
        super().__init__()
        for name in (name for name in params if not name.endswith("_bias")):
            self.add_module(name, linear(params[name], params.get(f"{name}_bias")))
        self.register_buffer("locality", torch.tensor(np.geomspace(0.3, 60, HEADS)).log().float())
        self.register_buffer("facing", torch.tensor([0, 0, -1, 1.5]))

    def forward(
        self, h: Tensor, v: Tensor, x: Tensor, normals: Tensor, bfloat16: bool
    ) -> tuple[Tensor, Tensor]:
        def dense(layer: nn.Module, inputs: Tensor) -> Tensor:
            with torch.autocast(h.device.type, torch.bfloat16, enabled=bfloat16):
                return layer(inputs).float()

        z = functional.rms_norm(h, h.shape[-1:], eps=1e-6)
        q, k, scalars = dense(self.attend, z).chunk(3, dim=-1)
        controls = self.control(z / 2)[:, :, None]
        locality, facing, aiming, gates = controls.split((HEADS, HEADS, HEADS, VECTORS), dim=-1)
        reach = ((self.locality + 3 * (locality / 3).tanh()) / 2).exp()
        aims, sent = self.aim(torch.cat([v, normals], dim=-1)).chunk(2, dim=-1)
        towards = 2 * reach * (reach * x + aiming * aims)
        heard = functional.scaled_dot_product_attention(
            by_head(q / 4, towards, -reach.square(), (self.facing + facing) * normals),
            by_head(k, x, x.square().sum(2, keepdim=True), normals),
            by_head(scalars, x, normals + sent),
            scale=1,
        )
        scalars, centres, received, _ = heard.transpose(1, 2).split((HEAD_WIDTH, 3, 3, 2), dim=-1)
        offsets, received = (centres.mT - x) * (reach + 1), received.mT
        mixed = self.mix(torch.cat([v, offsets, received, normals], dim=-1))
        new, left, right, a, b, c = mixed.split(MIXED, dim=-1)
        crosses = torch.linalg.cross(a, b, dim=2)
        products = offsets * normals, received * normals, left * right, crosses * c
        lengths = (offsets.square().sum(2) + 1e-4).sqrt()
        invariants = 2 * torch.cat([lengths, torch.cat(products, dim=-1).sum(2)], dim=-1)
        invariants = invariants * (1 + invariants.square()).sqrt().rsqrt()
        h = h + dense(self.read, torch.cat([scalars.flatten(2), invariants], dim=-1))
        v = v + gates.sigmoid() * (new + self.crossed(crosses))
        v = v * (3 * v.square().mean((2, 3), keepdim=True) + 1e-2).rsqrt()
        hidden = dense(self.widen, functional.rms_norm(h, h.shape[-1:], eps=1e-6)).relu()
        return h + dense(self.narrow, hidden), v


class PointNetwork(nn.Module):
    """For normals that point outward."""

    def __init__(self, params: dict[str, Any]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(params[k]) for k in sorted(params) if "block" in k)
        self.first = nn.Parameter(torch.tensor(params["first"][..., 0]))
        self.places = linear(params["places"]["kernel"], params["places"]["bias"])
        self.register_buffer("basis", torch.tensor(params["basis"][0]))

    def infer(self, points: Tensor, normals: Tensor, bfloat16: bool) -> tuple[Tensor]:
        """Each point's place in the first family."""
        x = points - points.mean(1, keepdim=True)
        x = x * (3 * x.square().mean((1, 2), keepdim=True)).rsqrt()
        h, v = self.first.sum(0).expand(*x.shape[:2], -1), x.new_zeros(*x.shape, VECTORS)
        for block in self.blocks:
            h, v = block(h, v, x[..., None], normals[..., None], bfloat16)
        return (self.places(functional.rms_norm(h, h.shape[-1:], eps=1e-6)) / 2,)

    def loss(self, points: Tensor, normals: Tensor, bfloat16: bool) -> Tensor:
        """Point k is to name anchor k."""
        logits = self.infer(points, normals, bfloat16)[0] @ self.basis.T
        return -logits.log_softmax(-1).diagonal(dim1=1, dim2=2).mean()
