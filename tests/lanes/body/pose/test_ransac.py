import numpy as np
import pytest
from scipy.optimize import least_squares

from rayscreen.lanes.body.geometry import project
from rayscreen.lanes.body.pose.ransac import adjust, triangulate


def test_the_camera_turns_as_the_tsas_does():
    left_and_behind = project(np.array([[100.0, 7, 30]]), 16)[::4, 0]
    np.testing.assert_allclose(left_and_behind, [(100, 7), (30, 7), (-100, 7), (-30, 7)], atol=1e-9)


def test_the_closed_form_is_the_least_squares_optimum():
    rng = np.random.default_rng(0)
    detected, weights = rng.normal(0, 200, (16, 1, 2)), rng.random((16, 1))
    fit = least_squares(lambda p: (np.sqrt(weights)[..., None] * (project(p[None], 16) - detected)).ravel(), [0, 0, 0])
    np.testing.assert_allclose(triangulate(detected, weights, len(detected))[0], fit.x, atol=1e-3)


@pytest.mark.parametrize("views", [16, 64])
@pytest.mark.parametrize(("noise", "wrong"), [(0, 0), (0, 0.3), (8, 0.3)])
@pytest.mark.parametrize("seed", range(5))
def test_joints_are_recovered_from_noise_and_outliers(views, noise, wrong, seed):
    rng = np.random.default_rng(seed)
    skeleton = rng.uniform((-400, 100, -300), (400, 2000, 300), (20, 3))
    detected = project(skeleton, views) + rng.normal(0, noise, (views, 20, 2))
    for joint in range(20):
        bad = rng.choice(views, int(wrong * views), replace=False)
        detected[bad, joint] += rng.choice([-1, 1], (len(bad), 2)) * rng.uniform(80, 400, (len(bad), 2))
    errors = np.linalg.norm(adjust(detected, np.ones((views, 20))) - skeleton, axis=1)
    assert errors.max() < 0.01 + 2.2 * noise
