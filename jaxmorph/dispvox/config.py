"""Settings of the DispVoxNets model and of its training."""

from dataclasses import dataclass, field
from typing import Literal

from jaxmorph.errors import InputError


@dataclass(frozen=True)
class RegistrationArchitecture:
    """The two voxel networks.

    Args:
        grid: Q, the voxels along each side. A new model takes 64 on an accelerator and 32 on a
            CPU when this is not set.
        displacement_widths: Channels of the first network at Q/2, Q/4 and so on.
        refinement_widths: The same for the second network.
        refinements: How often the second network is applied; 0 leaves the first alone.
        lookup: How points read the refinement's field.
        precision: Arithmetic inside the networks.
    """

    grid: int | None = None
    displacement_widths: tuple[int, ...] = (16, 64, 96, 96)
    refinement_widths: tuple[int, ...] = (32, 48, 64, 64)
    refinements: int = 2
    lookup: Literal["trilinear", "nearest"] = "trilinear"
    precision: Literal["float32", "bfloat16"] = "float32"

    def __post_init__(self) -> None:
        for name in ("displacement_widths", "refinement_widths"):
            # YAML and JSON give lists, but static data must be hashable.
            widths = tuple(getattr(self, name))
            object.__setattr__(self, name, widths)
            if not widths or min(widths) < 1:
                raise InputError(f"{name} must be one or more positive numbers, not {widths}")
            unit = 2 ** len(widths)
            if self.grid is not None and (self.grid < unit or self.grid % unit):
                raise InputError(
                    f"grid must be a multiple of {unit} for {len(widths)} {name}, not {self.grid}"
                )
        if self.refinements < 0:
            raise InputError(f"refinements must be 0 or more, not {self.refinements}")


@dataclass(frozen=True)
class Augmentation:
    """What is done to each training pair.

    Args:
        drop: Largest fraction of a cloud's points that is dropped.
        sparse: Share of clouds thinned much further, to as little as an eighth.
        noise: Most uniform noise points that a cloud gains, per real point.
        outliers: Most points in its cluster of outliers, per real point.
        chunk: Largest radius of its missing chunk, over the shape's diagonal.
        jitter: Largest spread of the error in each point's place, over the shape's radius.
        spoiled: Share of clouds that get each of those four defects.
        stretch: Spread of the random linear map shared by both clouds.
        bend: Size of each cloud's own smooth random warp, over the pair's mean motion.
        misalign: Largest turn between the clouds in radians, with shift and scaling to match.
        yaw: Largest turn of both clouds together about the Y axis, in radians.
        any_turn: Share of pairs that are turned together in any way.
        mirror: Whether half of the pairs are mirrored in X.
    """

    drop: float = 0.3
    sparse: float = 0.15
    noise: float = 1.0
    outliers: float = 0.2
    chunk: float = 0.15
    jitter: float = 0.0
    spoiled: float = 0.25
    stretch: float = 0.06
    bend: float = 0.2
    misalign: float = 0.0
    yaw: float = 0.1
    any_turn: float = 0.0
    mirror: bool = True


@dataclass(frozen=True)
class RegistrationRecipe:
    """Two-stage training: the displacement network, then the refinement network.

    Args:
        model: The networks.
        augmentation: What is done to each pair.
        points: Points drawn from each shape, before noise is added.
        first_share: Fraction of the steps that train the displacement network.
        learning_rate: Peak learning rate of each stage.
        optimiser: Muon learns more from each pair than Adam does.
        displacement_weight: Weight of the voxel displacement loss in the first stage.
        projection_weight: Weight of the point projection loss in the second stage.
        partner_weight: Weight of the distance to the true partner in both; the paper has 0.
        hold_out: Train only on the frames that `jaxmorph evaluate` does not test on.
        start_from: Weights to fine-tune: a file, a run folder, or "dispvox" for the bundled ones.
    """

    model: RegistrationArchitecture = field(default_factory=RegistrationArchitecture)
    augmentation: Augmentation = field(default_factory=Augmentation)
    points: int = 4096
    first_share: float = 0.55
    learning_rate: float = 3e-3
    optimiser: Literal["adam", "muon"] = "muon"
    displacement_weight: float = 1.0
    projection_weight: float = 0.25
    partner_weight: float = 1.0
    hold_out: bool = False
    start_from: str | None = None

    def __post_init__(self) -> None:
        if not 0 < self.first_share < 1:
            raise InputError(f"first_share must lie between 0 and 1, not {self.first_share}")
        if self.points < 16:
            raise InputError(f"points must be 16 or more, not {self.points}")
