"""DispVoxNets in PyTorch, as the peer in eval/speed.py. Our weights give our outputs.

It has our folded architecture: batched, channels last, with `grid_sample` for the lookups and
autocast around the networks alone.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_neuromorph import linear

from jaxmorph.models.dispvox.cloud import MARGIN
from jaxmorph.models.dispvox.network import OUTPUT_SCALE
from jaxmorph.models.dispvox.register import FULL_CLOUD


def fold(volume: Tensor) -> Tensor:
    batch, half = len(volume), volume.shape[1] // 2
    blocks = volume.reshape(batch, half, 2, half, 2, half, 2, -1)
    return blocks.permute(0, 1, 3, 5, 2, 4, 6, 7).flatten(4)


def unfold(volume: Tensor) -> Tensor:
    batch, side = len(volume), 2 * volume.shape[1]
    blocks = volume.unflatten(-1, (2, 2, 2, -1)).permute(0, 1, 4, 2, 5, 3, 6, 7)
    return blocks.reshape(batch, side, side, side, -1)


class Block(nn.Module):
    def __init__(self, params: dict[str, np.ndarray]) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList()
        for index in range(len(params) // 2):
            width = len(params[f"bias{index}"])
            kernel = torch.tensor(params[f"kernel{index}"]).view(3, 3, 3, width, width)
            layer = nn.Conv3d(width, width, 3, padding=1)
            layer.weight.data = kernel.permute(4, 3, 0, 1, 2)
            layer.bias.data = torch.tensor(params[f"bias{index}"])
            self.convolutions.append(layer.to(memory_format=torch.channels_last_3d))

    def forward(self, volume: Tensor) -> Tensor:
        power = volume.float().square().mean(-1, keepdim=True)
        branch = volume * (power + 1e-2).rsqrt().to(volume.dtype)
        branch = self.convolutions[0](branch.movedim(-1, 1)).relu()
        for convolution in self.convolutions[1:]:
            branch = convolution(branch)
        return volume + branch.movedim(1, -1)


class VoxelNetwork(nn.Module):
    def __init__(self, params: dict[str, Any]) -> None:
        super().__init__()
        self.layers = nn.ModuleDict(
            {name: linear(**p) if "kernel" in p else Block(p) for name, p in params.items()}
        )
        self.levels = sum(name.startswith("down") for name in params)

    def forward(self, grids: Tensor, bfloat16: bool) -> Tensor:
        layers, volume, skips = self.layers, 4 * grids, []
        with torch.autocast(grids.device.type, torch.bfloat16, enabled=bfloat16):
            for level in range(self.levels):
                volume = layers[f"down{level}"](fold(volume))
                if level > 0:
                    axis = torch.linspace(-1, 1, volume.shape[1], device=volume.device)
                    places = torch.stack(torch.meshgrid(axis, axis, axis, indexing="ij"), dim=-1)
                    volume = volume + layers[f"place{level}"](places)
                volume = layers[f"encode{level}"](volume)
                skips.append(volume)
            for level in reversed(range(self.levels - 1)):
                volume = unfold(layers[f"up{level}"](volume)) + skips[level]
                volume = layers[f"decode{level}"](volume)
            return unfold(layers["head"](volume)).float() * OUTPUT_SCALE


def sample(grid: Tensor, points: Tensor) -> Tensor:
    places = (2 * points.flip(-1) - 1)[:, :, None, None]
    values = functional.grid_sample(
        grid.movedim(-1, 1), places, padding_mode="border", align_corners=False
    )
    return values.flatten(2).mT


def scatter(values: Tensor, points: Tensor, size: int) -> Tensor:
    batch, channels = len(points), values.shape[-1]
    corners = torch.stack([torch.arange(8, device=points.device) // k % 2 for k in (1, 2, 4)], 1)
    position = (points * size - 0.5).clamp(0, size - 1)[:, :, None]
    low = position.long().clamp(max=size - 2)
    weights = torch.where(corners == 1, position - low, 1 - (position - low)).prod(-1)
    x, y, z = (low + corners).unbind(-1)
    owner = torch.arange(batch, device=points.device)[:, None, None]
    voxels = ((owner * size + x) * size + y) * size + z
    shares = (values[:, :, None] * weights[..., None]).flatten(0, 2)
    flat = shares.new_zeros(batch * size**3, channels).index_add(0, voxels.flatten(), shares)
    return flat.view(batch, size, size, size, channels)


def scatter_mean(values: Tensor, points: Tensor, size: int, mask: Tensor) -> tuple[Tensor, Tensor]:
    sums = scatter(functional.pad(values, (0, 1), value=1) * mask, points, size)
    return sums[..., :3] / (sums[..., 3:] + 1e-4), sums[..., 3:]


def bounds(points: Tensor) -> Tensor:
    """The box around the points that are not strays: 2 × batch × 1 × 3."""
    centre = points.mean(1, keepdim=True)
    radius = (points - centre).norm(dim=-1, keepdim=True).mean(1, keepdim=True)
    for _ in range(6):
        distances = (points - centre).norm(dim=-1, keepdim=True) + 0.01 * radius
        radius = distances.log().mean(1, keepdim=True).exp()
        weights = (distances / radius).clamp(min=1) ** -2
        centre = (points * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True)
    near = ((points - centre).norm(dim=-1, keepdim=True) < 8 * radius).float()
    inside = (points - centre) / (10 * radius) + 0.5
    density = sample(scatter(near, inside, 20), inside) * near
    stray = density < 0.04 * density.sum(1, keepdim=True) / near.sum(1, keepdim=True)
    low = points.masked_fill(stray, torch.inf).amin(1, keepdim=True)
    return torch.stack([low, points.masked_fill(stray, -torch.inf).amax(1, keepdim=True)])


def cube_around(template: Tensor, reference: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The corner over the template, that over the reference, and the side."""
    first, second = bounds(template), bounds(reference)
    gap = (second - first).mean(0)
    extent = torch.maximum(first[1] - first[0], second[1] - second[0]).amax(-1, keepdim=True)
    shift = gap * (gap.abs().amax(-1, keepdim=True) > 0.3 * extent)
    low, high = first[0].minimum(second[0] - shift), first[1].maximum(second[1] - shift)
    side = MARGIN * (high - low).amax(-1, keepdim=True)
    corner = (low + high - side) / 2
    return corner, corner + shift, side


def in_cube(points: Tensor) -> Tensor:
    return ((points >= 0) & (points <= 1)).all(-1, keepdim=True).float()


def saturate(counts: Tensor, mask: Tensor) -> Tensor:
    share = FULL_CLOUD / mask.sum((1, 2)).clamp(min=FULL_CLOUD)
    return -torch.expm1(-counts * share.view(-1, 1, 1, 1, 1))


def mean_distance(points: Tensor, others: Tensor) -> Tensor:
    return ((points - others).square().sum(-1) + 1e-12).sqrt().mean()


@torch.no_grad()
def nearest(queries: Tensor, points: Tensor) -> Tensor:
    if torch.compiler.is_compiling():  # This form fuses, and so holds no n × m matrix.
        distances = sum((queries[:, :, None, k] - points[:, None, :, k]) ** 2 for k in range(3))
    else:
        distances = torch.cdist(queries, points)
    return points.gather(1, distances.argmin(-1)[..., None].expand(-1, -1, 3))


class DispVoxNets(nn.Module):
    def __init__(self, params: dict[str, Any], grid: int, refinements: int) -> None:
        super().__init__()
        self.displacement = VoxelNetwork(params["displacement"])
        self.refinement = VoxelNetwork(params["refinement"])
        self.grid, self.refinements = grid, refinements

    def first_field(self, start: Tensor, end: Tensor, bfloat16: bool) -> tuple[Tensor, Tensor]:
        """The first stage's field and the reference's occupancy."""
        filled, goal = (
            saturate(scatter(in_cube(x), x, self.grid), in_cube(x)) for x in (start, end)
        )
        return self.displacement(torch.cat([filled, goal], dim=-1), bfloat16), goal

    def refine(self, start: Tensor, moved: Tensor, goal: Tensor, bfloat16: bool) -> Tensor:
        motion, counts = scatter_mean(moved - start, moved, self.grid, in_cube(start))
        filled = saturate(counts, in_cube(start))
        grids = torch.cat([filled, goal, 4 * filled * motion], dim=-1)
        return moved + sample(self.refinement(grids, bfloat16), moved)

    def infer(self, template: Tensor, reference: Tensor, bfloat16: bool) -> tuple[Tensor]:
        first, second, side = cube_around(template, reference)
        start, end = (template - first) / side, (reference - second) / side
        field, goal = self.first_field(start, end, bfloat16)
        moved = start + sample(field, start)
        for _ in range(self.refinements):
            moved = self.refine(start, moved, goal, bfloat16)
        return (moved * side + second,)

    def loss(
        self, template: Tensor, reference: Tensor, stage: str, recipe: Any, bfloat16: bool
    ) -> Tensor:
        """One stage's loss, where point k of the reference is the partner of the template's."""
        first, second, side = cube_around(template, reference)
        start, end = (template - first) / side, (reference - second) / side
        if stage == "displacement":
            field, _ = self.first_field(start, end, bfloat16)
            true, counts = scatter_mean(end - start, start, self.grid, start.new_ones(()))
            weights = counts.clamp(max=1)
            errors = (weights * (field - true).square()).flatten(1).sum(1)
            voxels = (errors / weights.flatten(1).sum(1)).mean()
            partner = mean_distance(start + sample(field, start), end)
            return recipe.displacement_weight * voxels + recipe.partner_weight * partner
        with torch.no_grad():
            field, goal = self.first_field(start, end, bfloat16)
            moved = start + sample(field, start)
        total = 0
        for _ in range(self.refinements):
            moved = self.refine(start, moved.detach(), goal, bfloat16)
            total = total + recipe.projection_weight * mean_distance(moved, nearest(moved, end))
            total = total + recipe.partner_weight * mean_distance(moved, end)
        return total / self.refinements
