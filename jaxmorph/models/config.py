"""Settings of the matching model and its training."""

from dataclasses import dataclass, field
from typing import Literal

from jaxmorph.models.encoder import Encoder
from jaxmorph.settings import Settings


@dataclass(frozen=True)
class MatchArchitecture(Settings):
    """The networks. These settings are stored with the weights.

    Args:
        encoder: The feature network: "spectral" (intrinsic), "points" (for scans), "edge" (the
            paper's), or your own Flax module from a `Surface` to a row for each vertex.
        width: Channels in every block.
        blocks: EdgeConv blocks in the interpolator and the edge encoder.
        diffusion_blocks: Blocks in the spectral encoder.
        eigenpairs: Eigenpairs that the spectral encoder diffuses in.
        features: Channels in the spectral encoder's output.
        sharpness: The factor on cosine similarity in the softmax.
        vertices: The size of the meshes that the model trains on, and that its EdgeConv
            networks run on.
        precision: The number type inside the networks. Geometry and losses stay float32.
        point_blocks: Blocks in the point encoder.
        points: The evenly spread points that it sees at a time.
        families: The kinds of shape that it knows. Training sets this from the data.
    """

    encoder: Literal["spectral", "points", "edge"] | Encoder = "spectral"
    width: int = 128
    blocks: int = 5
    diffusion_blocks: int = 4
    eigenpairs: int = 128
    features: int = 256
    sharpness: float = 1 / 0.07
    vertices: int = 1024
    precision: Literal["float32", "bfloat16"] = "float32"
    point_blocks: int = 6
    points: int = 384
    families: int = 1

    def check(self) -> None:
        self.require_positive("width", "blocks", "diffusion_blocks", "features", "sharpness")
        self.require_positive("point_blocks", "families")
        self.require_within("eigenpairs", 4, 500)
        self.require_within("vertices", 32, 6144)
        self.require_within("points", 32, 4096)


@dataclass(frozen=True)
class MatchRecipe(Settings):
    """How a matching model is trained.

    Args:
        model: The networks.
        start: Begin from the bundled weights, where the networks are the same, or at random.
        labels: Learn from the true maps of registered shapes, as the point encoder always does.
        optimiser: Adam, or Muon on the matrices with Adam on the rest.
        map_size: Eigenpairs in the functional maps of the spectral loss.
        smoothness: Weight of the mapped coordinates' Dirichlet energy in the spectral loss.
        interpolator_share: The interpolator's share of the steps, with labels or spectral.
        fewest_vertices: Shapes are redrawn at sizes from this to model.vertices.
            The default is three quarters of model.vertices.
        redraws: Remeshed copies of each shape.
        turn_degrees: The largest random turn about the up axis.
        up_axis: That axis.
        geodesic_share: The paper's model's share of first steps on the geodesic loss alone.
        time_steps: T in each phase of the schedule.
        time_shares: Each phase's share of the remaining steps. The first has the geodesic loss.
        vertex_shares: Each phase's share of the vertices, to train from coarse to fine. The
            steps on the geodesic loss alone take the first. The default is all, throughout.
        pair_within_folders: Pair only shapes of one folder, for collections of unlike kinds.
    """

    model: MatchArchitecture = field(default_factory=MatchArchitecture)
    start: Literal["bundled", "random"] = "bundled"
    optimiser: Literal["adam", "muon"] = "adam"
    map_size: int = 120
    smoothness: float = 0.0
    interpolator_share: float = 0.1
    fewest_vertices: int | None = None
    redraws: int = 4
    turn_degrees: float = 30.0
    up_axis: Literal["x", "y", "z"] = "y"
    geodesic_share: float = 0.2
    time_steps: tuple[int, ...] = (1, 2, 4, 8)
    time_shares: tuple[float, ...] = (0.5, 0.25, 0.125, 0.125)
    pair_within_folders: bool = False
    vertex_shares: tuple[float, ...] | None = None
    labels: bool = False

    def check(self) -> None:
        self.require_within("fewest_vertices", 32, self.model.vertices)
        self.require_within("interpolator_share", 0, 1)
        self.require("geodesic_share", 0 <= self.geodesic_share < 1, "from 0 to under 1")
        self.require("map_size", self.map_size > 1, "above 1")
        self.require_within("smoothness", 0)
        self.require_positive("redraws", "time_steps", "time_shares")
        matching = len(self.time_shares) == len(self.time_steps)
        self.require("time_shares", matching, "one positive share for each of time_steps")
        if (shares := self.vertex_shares) is not None:
            fitting = len(shares) == len(self.time_steps) and 0 < min(shares) <= max(shares) <= 1
            self.require("vertex_shares", fitting, "one share up to 1 for each of time_steps")
