import numpy as np
import pytest
import trimesh
from anatomy import SPECIES, capsules_of
from creatures import Species, creature_pose
from skinning import Figure, turn


@pytest.fixture(scope="module")
def lions():
    return Species(SPECIES["lion"], spacing=0.025)


def test_a_posed_individual_is_closed_outward_and_keeps_its_volume(lions):
    rng = np.random.default_rng(0)
    for _ in range(3):
        figure = lions.individual(rng)
        rest = trimesh.Trimesh(figure.vertices, figure.faces, process=False)
        posed = trimesh.Trimesh(
            figure.posed(creature_pose(figure, rng)), figure.faces, process=False
        )
        assert posed.is_volume and posed.euler_number == 2
        assert posed.volume == pytest.approx(rest.volume, rel=0.08)
        assert np.abs(posed.vertices - rest.vertices).max() > 0.1


def test_no_spread_gives_the_average_back(lions):
    figure = lions.individual(np.random.default_rng(0), spread=0)
    np.testing.assert_allclose(figure.posed({}), lions.vertices, atol=1e-9)


@pytest.mark.parametrize("name", SPECIES)
def test_individuals_have_their_species_parts(name):
    varied = SPECIES[name].varied(np.random.default_rng(1), 0.2)
    assert varied != SPECIES[name]
    assert [c.bone for c in capsules_of(varied)] == [c.bone for c in capsules_of(SPECIES[name])]


def test_a_child_bone_turns_with_its_parent():
    points = np.array([[1.0, 0, 0], [3, 0, 0]])
    joints = np.array([[0.0, 0, 0], [2, 0, 0]])
    arm = Figure(points, np.empty((0, 3), int), ("a", "b"), np.array([-1, 0]), joints, np.eye(2))
    posed = arm.posed({"a": turn(z=90), "b": turn(z=90)})
    np.testing.assert_allclose(posed, [[0, 1, 0], [-1, 2, 0]], atol=1e-12)
