import numpy as np
import pytest
from skimage.draw import polygon2mask

import rayscreen
from rayscreen.lanes.body.zones.picture import draw
from rayscreen.lanes.body.zones.views import TSA
from support import simulated


@pytest.fixture(params=range(3))
def found(request):
    return rayscreen.segment(simulated(request.param).frames)


def raster(polygon, shape):
    return polygon2mask(shape, polygon[:, ::-1] - 0.5)


def test_a_crop_is_the_window_round_its_polygon(found):
    crops, padded, polygons = found.crops(), np.pad(found.frames, ((0, 0), (50, 50), (50, 50))), found.polygons
    for (zone, view), pixels, (left, top), polygon in zip(TSA.pairs, crops.pixels, crops.corners, crops.polygons):
        np.testing.assert_array_equal(pixels, padded[view, top + 50 : top + 150, left + 50 : left + 150])
        np.testing.assert_allclose(2 * (polygon + np.array([left, top])), polygons[zone][view], atol=0.01)
        assert np.abs((polygon.min(axis=0) + polygon.max(axis=0)) / 2 - 50).max() <= 0.51


def test_masks_are_the_filled_polygons(found):
    crops = found.crops()
    for mask, polygon in zip(crops.masks(np.arange(len(TSA.pairs))) > 0, crops.polygons):
        expected = raster(polygon, (100, 100))
        assert (mask & expected).sum() / (mask | expected).sum() > 0.88


def test_region_vectors_are_the_ious_of_the_rastered_polygons(found):
    rcv, polygons = found.crops().rcv, found.polygons
    for view in (0, 3, 4, 10):
        masks = {zone: raster(views[view] + 60, (800, 640)) for zone, views in polygons.items() if view in views}
        for zone, mask in masks.items():
            expected = [(mask & masks[z]).sum() / (mask | masks[z]).sum() if z in masks else 0 for z in range(1, 18)]
            np.testing.assert_allclose(rcv[TSA.crop_of(zone, view)], expected, atol=0.02)


def test_the_picture_shows_the_body_only_on_request(found):
    before, with_scan = draw(found), draw(found, show_scan=True)
    found.frames[:] = 0
    np.testing.assert_array_equal(draw(found), before)
    assert (draw(found, show_scan=True) != with_scan).mean() > 0.3
