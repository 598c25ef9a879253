"""Recognises crops and free rotations of one photo: landmarks align two sketches, and their pixels decide.

Photos of one tray share landmarks too, so landmarks prove nothing. As for other copies, no single spot may differ.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mozzie.audit.likeness import fixed_projection
from mozzie.detection.boxes import Picture

_SKETCH_SIDE = 128
_MOST_LANDMARKS = 48
_LOOK = fixed_projection(64, 32)
LANDMARK = np.dtype([("place", np.float16, 2), ("look", np.int8, _LOOK.shape[1])])
type Landmarks = NDArray[Any]

_SIMILAR = 0.88  # The cosine between two looks.
_FEWEST_ALIGNED = 6
_LEAST_OVERLAP = 0.4  # Of the smaller picture.
# What is left between two aligned sketches, as a share of their fine detail.
_WORST_SPOT = 0.25
_OVERALL = 0.14


def sketch_of(grey: Picture) -> Picture:
    scale = _SKETCH_SIDE / np.sqrt(grey.size)
    size = [min(4 * _SKETCH_SIDE, max(8, round(side * scale))) for side in grey.shape[::-1]]
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)


def find_landmarks(sketch: Picture) -> Landmarks:
    """The strongest SIFT keypoints, each with a short description that mirroring leaves alone."""
    sift = cv2.SIFT.create(2 * _MOST_LANDMARKS, contrastThreshold=0.01)
    points, described = sift.detectAndCompute(sketch, _content(sketch, 3))
    if not points:
        return np.zeros(0, LANDMARK)
    strongest = np.argsort([-point.response for point in points], kind="stable")[:_MOST_LANDMARKS]
    cells = np.sqrt(described[strongest]).reshape(-1, 4, 4, 8)  # row, column, direction of the gradient
    halves = (cells + np.roll(cells[:, ::-1, :, ::-1], 1, axis=3))[:, :2].reshape(len(cells), -1)
    looks = (halves - halves.mean(axis=1, keepdims=True)) @ _LOOK
    landmarks = np.zeros(len(strongest), LANDMARK)
    landmarks["place"] = [points[each].pt for each in strongest.tolist()]
    landmarks["look"] = np.rint(127 * looks / np.linalg.norm(looks, axis=1, keepdims=True).clip(1e-6))
    return landmarks


def alignment(first: Landmarks, second: Landmarks) -> NDArray[Any] | None:
    """The affine map from the first sketch to the second, if enough landmarks agree on one."""
    cosines = first["look"].astype(np.float32) @ second["look"].T.astype(np.float32) / 127**2
    nearest = cosines.argmax(axis=1)
    mutual = (cosines.argmax(axis=0)[nearest] == np.arange(len(first))) & (cosines.max(axis=1) > _SIMILAR)
    places = np.hstack([first["place"][mutual], second["place"][nearest[mutual]]])
    matches = np.unique(places.astype(np.float32), axis=0)  # A keypoint with two directions is listed twice.
    if len(matches) < _FEWEST_ALIGNED:
        return None
    affine, agreeing = cv2.estimateAffine2D(
        matches[:, :2].copy(), matches[:, 2:].copy(), ransacReprojThreshold=2, maxIters=200
    )
    if affine is None or agreeing.sum() < _FEWEST_ALIGNED or not np.isfinite(affine).all():
        return None
    most, least = np.linalg.svd(affine[:, :2], compute_uv=False)
    return affine if least > 1 / 3 and most < min(3, 2 * least) else None


def alike_when_aligned(first: Picture, second: Picture, affine: NDArray[Any]) -> bool:
    zoom = float(np.sqrt(abs(np.linalg.det(affine[:, :2]))))
    if zoom < 1:  # Compare where the detail is coarser.
        first, second, affine, zoom = second, first, cv2.invertAffineTransform(affine), 1 / zoom
    ours = cv2.GaussianBlur(first.astype(np.float32), (0, 0), 1)
    theirs = cv2.GaussianBlur(second.astype(np.float32), (0, 0), zoom)
    our_mask, their_mask = _content(first, 4), _content(second, round(4 * zoom))
    try:
        steps = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 5, 1e-4)
        affine = cv2.findTransformECCWithMask(
            ours, theirs, our_mask, their_mask, affine.astype(np.float32), cv2.MOTION_AFFINE, steps, 1
        )[1]
    except cv2.error:  # The two do not correlate.
        return False

    def onto_ours(picture: Picture, interpolation: int) -> Picture:
        return cv2.warpAffine(picture, affine, first.shape[::-1], flags=cv2.WARP_INVERSE_MAP | interpolation)

    shared = (our_mask & onto_ours(their_mask, cv2.INTER_NEAREST)) > 0
    if shared.sum() <= _LEAST_OVERLAP * min(our_mask.sum(), their_mask.sum() / zoom**2):
        return False
    # A curve through the grey levels undoes changes of brightness, contrast and exposure.
    curve = np.vander(onto_ours(theirs, cv2.INTER_CUBIC)[shared].astype(float) / 255, 3)
    left = ours[shared] - curve @ np.linalg.lstsq(curve, ours[shared])[0]
    weights = shared.astype(np.float32)
    around = cv2.GaussianBlur(ours * weights, (0, 0), 3)[shared] / cv2.GaussianBlur(weights, (0, 0), 3)[shared]
    detail = ours[shared] - around
    worst, overall = np.abs(left).max(), left.std()
    # Resampling errs all over; another insect on the same tray is a lone spike.
    return bool(
        worst <= min(_WORST_SPOT * np.abs(detail).max(), 2 + 12 * overall) and overall < _OVERALL * detail.std()
    )


def _content(sketch: Picture, margin: int) -> Picture:
    """A mask of the picture without the plain bars and corners that padding and rotation add, less a margin."""
    corners = np.sort(sketch[[0, 0, -1, -1], [0, -1, 0, -1]]).astype(int)
    plain = (sketch <= 6) | (sketch >= 250)
    if min(corners[2:] - corners[:2]) <= 1:  # Three corners of one grey.
        plain |= np.abs(sketch - corners[1]) <= 1
    shown = cv2.morphologyEx((~plain).astype(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    mask = np.zeros_like(sketch)
    if outlines := cv2.findContours(shown, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        cv2.fillConvexPoly(mask, cv2.convexHull(np.concatenate(outlines)), (1,))
    if mask.mean() < 0.3:  # The plain part is the background.
        mask[:] = 1
    return cv2.erode(mask, np.ones((2 * margin + 1,) * 2, np.uint8), borderValue=(0,))
