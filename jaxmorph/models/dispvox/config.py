"""Settings of the DispVoxNets model and of its training."""

from dataclasses import dataclass, field
from typing import Literal

from jaxmorph.settings import Settings


@dataclass(frozen=True)
class RegistrationArchitecture(Settings):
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

    def check(self) -> None:
        self.require_within("refinements", 0)
        for name in "displacement_widths", "refinement_widths":
            self.require_positive(name)
            levels = len(getattr(self, name))
            fits = self.grid is None or (self.grid > 0 and self.grid % 2**levels == 0)
            self.require("grid", fits, f"a multiple of {2**levels} for {levels} {name}")


@dataclass(frozen=True)
class Augmentation(Settings):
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

    def check(self) -> None:
        for name in "drop", "sparse", "spoiled", "any_turn":
            self.require_within(name, 0, 1)
        for name in "noise", "outliers", "chunk", "jitter", "stretch", "bend", "misalign", "yaw":
            self.require_within(name, 0)


@dataclass(frozen=True)
class RegistrationRecipe(Settings):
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

    def check(self) -> None:
        self.require("first_share", 0 < self.first_share < 1, "between 0 and 1")
        self.require_within("points", 16)
        self.require_positive("learning_rate")
        for name in "displacement_weight", "projection_weight", "partner_weight":
            self.require_within(name, 0)
