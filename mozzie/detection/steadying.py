"""Shows each frame as the camera would have seen it in one pose and one light, or finds that something covers it."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mozzie.detection.blobs import grown
from mozzie.detection.boxes import Picture

type Pose = NDArray[Any]  # [2, 3]: from a point of the scene to its place in the frame

UNMOVED: Pose = np.eye(2, 3)
_DARK = 16.0  # Added to both sides of a ratio of grey levels, so that it stays calm near black.
_MOST_GAIN = 5.0  # Beyond it the light is out, or the lens is covered.
_LEAST_COVER = 0.015  # Of the watched area. A blinking sign is smaller.
_SMOOTHING = 17, 7, 3  # Pixels, in the rounds of fitting a pose.


class Steadier:
    """Looks at a few thousand pixels of each frame, and does more only when those have changed.

    `samples` are frames in the reference's pose, which show the edges that can be relied on. Animals must be no
    longer than `length`. Only where `watched` is set can anything count as cover.
    """

    def __init__(
        self, reference: Picture, samples: Sequence[Picture], length: float, watched: Picture, noise: float = 1.0
    ) -> None:
        self.reference, self.pose = reference, UNMOVED
        self._floor = max(6.0, 3 * noise)
        self._landmarks = _Landmarks(reference, samples, self._floor)
        self._unexplained = 0.0  # The share of landmarks that the last fit left out of place.
        self._light: Picture | None = None
        self._unseen: Picture | None = None  # The strip of the scene that a knock has put out of view.
        self._cell = max(2, round(max(0.8 * length, min(reference.shape) / 48)))
        self._grid = np.s_[self._cell // 2 :: self._cell, self._cell // 2 :: self._cell]
        self._usual, self._watched = reference[self._grid].copy(), watched[self._grid] > 0
        self._least_cover = max(9, _LEAST_COVER * np.count_nonzero(self._watched))
        self._tolerance = np.maximum(2 * self._floor, 0.15 * self._usual).astype(np.uint8)
        # Exposure is judged mostly by bright places, of which a backlit plate has few.
        weights = ((reference[::4, ::4] + _DARK) ** 2 * (0.01 + (watched[::4, ::4] > 0))).cumsum()
        picked = np.searchsorted(weights, np.linspace(0, weights[-1], 403)[1:-1])
        rows, columns = np.divmod(picked, reference[::4, ::4].shape[1])
        self._gauges = 4 * (rows * reference.shape[1] + columns)
        self._gauged = reference.take(self._gauges) + _DARK

    def __call__(self, grey: Picture) -> Picture | None:
        picture, gain, uneven = self._corrected(grey)
        if not 1 / _MOST_GAIN < gain < _MOST_GAIN:
            return None
        astray = self._landmarks.astray(picture)
        if astray > self._unexplained + 0.3 and self._follow_camera(grey, astray):
            picture, gain, uneven = self._corrected(grey)
        changed = self._changed(picture)
        if (changed is not None or uneven > 0.2) and self._follow_light(grey, changed):
            picture, changed = self._corrected(grey)[0], None
        if astray > self._unexplained + 0.3:
            astray = self._landmarks.astray(picture)
        if changed is not None or (astray > 0.5 and _detail_kept(picture, self.reference, None) is False):
            return None
        self._unexplained = astray if astray > self._unexplained + 0.3 else min(astray + 0.05, self._unexplained)
        return picture

    def _corrected(self, grey: Picture) -> tuple[Picture, float, float]:
        """The picture, the gain that it took, and the share of it that this gain does not suit."""
        picture = in_scene(grey, self.pose)
        if self._light is not None:
            picture = cv2.multiply(picture, self._light, dtype=cv2.CV_8U)
        ratios = np.sort(self._gauged / (picture.take(self._gauges) + _DARK))
        gain = float(ratios[len(ratios) // 2])
        if abs(gain - 1) > 0.01:
            picture = cv2.addWeighted(picture, gain, picture, 0, _DARK * (gain - 1))
        if self._unseen is not None:
            picture = cv2.copyTo(self.reference, self._unseen, picture.copy())
        low, high = ratios.searchsorted([0.88 * gain, 1.14 * gain])
        return picture, gain, 1 - (high - low) / len(ratios)

    def _changed(self, picture: Picture) -> Picture | None:
        """The cells of the grid that lie in a changed patch far wider than an animal."""
        odd = (cv2.absdiff(picture[self._grid], self._usual) > self._tolerance) & self._watched
        if np.count_nonzero(odd) >= self._least_cover:
            solid = cv2.morphologyEx(odd.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8), borderValue=0)
            if np.count_nonzero(solid) >= self._least_cover:
                return solid
        return None

    def _follow_camera(self, grey: Picture, astray: float) -> bool:
        level = levelled(grey, self.reference)
        pose = self._landmarks.fitted(level, self.pose, _SMOOTHING[-1:])
        if self._landmarks.astray(in_scene(level, pose)) > 0.15:
            shift, _ = cv2.phaseCorrelate(self.reference.astype(np.float32), level.astype(np.float32))
            starts = np.column_stack([np.eye(2), shift]), self.pose
            poses = pose, *(self._landmarks.fitted(level, start, _SMOOTHING) for start in starts)
            pose = min(poses, key=lambda pose: self._landmarks.astray(in_scene(level, pose)))
        if self._landmarks.astray(in_scene(level, pose)) > 0.6 * astray:
            return False
        self.pose = UNMOVED if shift_of(pose, grey.shape) < 0.15 else pose
        self._unseen = None if self.pose is UNMOVED else out_of_view(pose, grey.shape)
        return True

    def _follow_light(self, grey: Picture, changed: Picture | None) -> bool:
        """Light leaves the scene's detail in place, and a hand does not. Without detail, light is what has no edge."""
        picture, window = in_scene(grey, self.pose), (5 * self._cell, 5 * self._cell)
        light: Picture = (cv2.boxFilter(self.reference, cv2.CV_32F, window) + 1) / (
            cv2.boxFilter(picture, cv2.CV_32F, window) + 1
        )
        relit = cv2.multiply(picture, light, dtype=cv2.CV_8U)
        rest = cv2.divide(np.maximum(self.reference, 8), np.maximum(relit, 8), scale=100, dtype=cv2.CV_8U)
        rest = cv2.medianBlur(rest, min(255, 3 * self._cell | 1))  # A median keeps a shadow's edge, but no animal.
        sharp: Picture = light * rest / np.float32(100)
        if changed is not None:
            inside = cv2.resize(changed, grey.shape[::-1], interpolation=cv2.INTER_NEAREST)
            kept = _detail_kept(cv2.multiply(picture, sharp, dtype=cv2.CV_8U), self.reference, inside)
            gentle = np.ptp(rest[grown(inside, self._cell) > 0]) < 20 and light.max() < 2 * light.min()
            if not (gentle if kept is None else kept):
                return False
        self._light = sharp
        return True


class _Landmarks:
    """The sharpest upright edge and the sharpest level edge in each cell of a grid, if most samples have them."""

    def __init__(self, reference: Picture, samples: Sequence[Picture], floor: float) -> None:
        self._smoothed = cache(lambda size: _with_slopes(cv2.blur(reference, (size, size))))
        _, *slopes = self._smoothed(_SMOOTHING[-1])
        height, width = reference.shape
        step = max(4, round((height * width / 400) ** 0.5))
        cells = np.arange(height * width).reshape(height, width)[: height // step * step, : width // step * step]
        cells = cells.reshape(-1, step, width // step or 1, step).swapaxes(1, 2).reshape(-1, step * step)
        groups = []
        for slope in map(np.abs, slopes):
            best = np.take_along_axis(cells, slope.take(cells).argmax(1)[:, None], 1)[:, 0]
            best = best[slope.take(best) > 0.5 * floor]
            around = (best + np.array([[0], [-1], [1], [-width], [width]])).clip(0, reference.size - 1)
            usual = reference.take(around).astype(float)
            usual -= usual.mean(0)
            there = [(sample.take(around) * usual).sum(0) > 0.5 * (usual**2).sum(0) for sample in samples]
            groups.append(best[np.mean(there, axis=0) > 0.6])
        self._places = np.concatenate(groups)
        self._points = np.column_stack(np.divmod(self._places, width)[::-1]).astype(np.float32)
        # Squares of four pixels, as a frame that has been shifted back is a little blurred.
        self._squares = (self._places + np.array([[0], [1], [width], [width + 1]])).clip(max=reference.size - 1)
        self._values = reference.take(self._squares).sum(0, dtype=float)
        strength = np.hypot(*(slope.take(self._places) for slope in slopes))
        self._tolerance = 4 * np.maximum(floor, 0.5 * strength)
        weights = (np.arange(len(strength)) < len(groups[0])) == np.array([[True], [False]])
        weights = weights * strength.clip(max=4 * floor) ** 2
        self._weights = weights / np.maximum(weights.sum(1, keepdims=True), 0.05 * weights.sum() + 1)
        # A few edges in one place may be a resting animal's, and following that would hold it still.
        self._enough = len(self._places) >= 24 and (self._points.std(0) / (width, height)).max() > 0.15

    def astray(self, picture: Picture) -> float:
        """The share that have changed, strong ones first, of the kind of edge that has changed most."""
        odd = np.abs(picture.take(self._squares).sum(0) - self._values) > self._tolerance
        return float((self._weights @ odd).max()) if self._enough else 0.0

    def fitted(self, grey: Picture, pose: Pose, sizes: tuple[int, ...]) -> Pose:
        """Gauss-Newton steps for a shift and a turn, in which edges that fit badly have little say."""
        arms = self._points - self._points.mean(0)
        arms_across, arms_down = arms.T
        for size in sizes:
            values, across, down = (picture.take(self._places) for picture in self._smoothed(size))
            effects = np.column_stack([across, down, down * arms_across - across * arms_down])
            smooth = cv2.boxFilter(grey, cv2.CV_32F, (size, size))
            for _ in range(8):
                xs, ys = (pose[:, :2] @ self._points.T + pose[:, 2:]).astype(np.float32)[:, None]
                errors = values - cv2.remap(smooth, xs, ys, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0]
                weighted = effects.T / (1 + (errors / (2 * np.median(np.abs(errors)) + 1)) ** 2)
                x, y, turn = np.linalg.solve(weighted @ effects + np.eye(3), weighted @ errors)
                step = cv2.getRotationMatrix2D(self._points.mean(0).tolist(), -np.degrees(turn), 1)
                pose = pose @ np.vstack([step + np.array([(0, 0, x), (0, 0, y)]), (0, 0, 1)])
        return pose


def in_scene(picture: Picture, pose: Pose) -> Picture:
    if np.array_equal(pose, UNMOVED):
        return picture
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(picture, pose, picture.shape[1::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)


def out_of_view(pose: Pose, size: tuple[int, ...]) -> Picture:
    whole, flags = np.full(size, 255, np.uint8), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return (cv2.warpAffine(whole, pose, size[::-1], flags=flags) < 255).view(np.uint8)


def shift_of(pose: Pose, size: tuple[int, ...]) -> float:
    """The furthest that a corner of the frame has moved."""
    corners = np.array([(x, y, 1) for x in (0, size[1]) for y in (0, size[0])])
    return float(np.linalg.norm(corners @ (pose - UNMOVED).T, axis=1).max())


def levelled(picture: Picture, reference: Picture) -> Picture:
    """The picture at the reference's exposure, so that flicker is not taken for movement."""
    step = max(1, max(picture.shape[:2]) // 40)
    gain = float(np.median((reference[::step, ::step] + _DARK) / (picture[::step, ::step] + _DARK)))
    return picture if gain == 1 else cv2.addWeighted(picture, gain, picture, 0, _DARK * (gain - 1))


def _with_slopes(picture: Picture) -> tuple[Picture, Picture, Picture]:
    across, down = (cv2.Sobel(picture, cv2.CV_32F, *axis, scale=1 / 8) for axis in ((1, 0), (0, 1)))
    return picture, across, down


def _detail_kept(picture: Picture, reference: Picture, where: Picture | None) -> bool | None:
    """Whether the reference's fine detail shows in the picture; None if it has too little to tell."""
    now, usual = (cv2.subtract(each, cv2.blur(each, (7, 7)), dtype=cv2.CV_16S) for each in (picture, reference))
    marked = np.abs(usual) > 10 if where is None else (np.abs(usual) > 10) & (where > 0)
    return bool(np.mean(now[marked] / usual[marked] > 0.4) > 0.65) if np.count_nonzero(marked) >= 30 else None
