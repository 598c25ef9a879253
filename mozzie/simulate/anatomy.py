"""Draws one insect from above. Species, sex and abdomen show only as anatomy, loosely after the field keys."""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

type Colour = tuple[float, float, float]
_PALE: Colour = (232, 224, 200)
_DARK: Colour = (30, 25, 22)
_BARE: Colour = (105, 82, 58)  # any species, once its scales are gone
_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class Species:
    share: float  # of the simulated specimens
    colour: Colour
    size: float = 1.0
    palps: float = 0.2  # a female's, relative to the proboscis
    wing_spots: int = 0
    wing_speckles: int = 0
    leg_bands: int = 0
    leg_length: float = 1.0
    abdomen_bands: bool = False
    thorax_stripes: bool = False
    mosquito: bool = True


SPECIES = {
    "Anopheles funestus": Species(0.20, (58, 46, 42), size=0.88, palps=0.95, wing_spots=3, leg_length=0.88),
    "Anopheles gambiae": Species(0.28, (146, 116, 76), palps=0.95, wing_spots=5, leg_bands=5),
    "Anopheles other": Species(0.10, (104, 98, 94), size=1.08, palps=0.95, wing_spots=2, leg_bands=1, leg_length=1.15),
    "Culex": Species(0.20, (142, 96, 54), abdomen_bands=True),
    "Aedes": Species(0.07, (34, 32, 38), size=0.95, leg_bands=3, abdomen_bands=True, thorax_stripes=True),
    "Mansonia": Species(0.07, (108, 84, 48), size=1.08, palps=0.35, wing_speckles=55, leg_bands=4),
    "Non-Mosquito": Species(0.08, (78, 80, 64), leg_length=0.62, mosquito=False),
}
# Half the width of the abdomen, and the colour that shows through it.
_ABDOMENS: dict[str, tuple[float, Colour]] = {"Fully Fed": (0.125, (140, 26, 24)), "Gravid": (0.125, (214, 200, 158))}


def individual(rng: np.random.Generator, species: Species) -> Species:
    """One specimen of a species: darker or paler, faded, and with some of its markings rubbed off."""
    faded = _mix(species.colour, _BARE, rng.uniform(0.1, 0.9))
    red, green, blue = np.array(faded) * rng.lognormal(0, 0.2) + rng.normal(0, 7, 3)
    bands, stripes, rings = map(bool, rng.random(3) > 0.3)
    return replace(
        species,
        colour=(red, green, blue),
        size=species.size * rng.normal(1, 0.05),
        wing_spots=int(rng.binomial(species.wing_spots, 0.8)),
        wing_speckles=int(species.wing_speckles * rng.random()),
        leg_bands=species.leg_bands * int(rings),
        leg_length=species.leg_length * rng.normal(1, 0.09),
        abdomen_bands=species.abdomen_bands and bands,
        thorax_stripes=species.thorax_stripes and stripes,
    )


class Pen:
    """Draws in the insect's own coordinates, x + iy with the head towards +x, and remembers how far it reached."""

    def __init__(self, canvas: NDArray[np.uint8], centre: complex, scale: float, angle: float, squash: float) -> None:
        self.canvas, self._centre, self._scale, self._squash = canvas, centre, scale, squash
        self._turn = np.exp(1j * angle)
        self._drawn: list[NDArray[np.float64]] = []

    def line(self, points: Any, colour: Colour, width: float) -> None:
        thickness = max(1, round(width * self._scale))
        cv2.polylines(self.canvas, [self._pixels(points)], False, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)

    def oval(self, centre: complex, half: complex, half_width: float, colour: Colour, opacity: float = 1) -> None:
        """An ellipse whose long axis runs from `centre - half` to `centre + half`."""
        around = np.linspace(0, 2 * np.pi, 24)
        outline = self._pixels(centre + half * np.cos(around) + 1j * half / abs(half) * half_width * np.sin(around))
        layer = self.canvas if opacity == 1 else self.canvas.copy()
        cv2.fillConvexPoly(layer, outline, colour, cv2.LINE_AA, _SUBPIXEL_BITS)
        if opacity < 1:
            cv2.addWeighted(layer, opacity, self.canvas, 1 - opacity, 0, self.canvas)

    def extent(self) -> NDArray[np.float64]:
        """The top-left and bottom-right corners of all that was drawn, in pixels."""
        drawn = np.concatenate(self._drawn)
        return np.array([drawn.min(axis=0), drawn.max(axis=0)])

    def _pixels(self, points: Any) -> NDArray[np.int32]:
        own = np.asarray(points, dtype=complex)
        placed = self._centre + (own.real + 1j * self._squash * own.imag) * self._turn * self._scale
        self._drawn.append(np.column_stack([placed.real, placed.imag]))
        return np.asarray(self._drawn[-1] * 2**_SUBPIXEL_BITS, dtype=np.int32)


def draw_insect(pen: Pen, rng: np.random.Generator, insect: Species, sex: str, abdomen: str) -> None:
    """Draw within about one unit of the origin. The same state of `rng` gives the same specimen."""
    for side in (1, -1):
        _legs(pen, rng, insect, side)
    for side in (1, -1):
        _wing(pen, rng, insect, side)
    _abdomen(pen, rng, insect, sex, abdomen)
    girth = 0.095 if insect.mosquito else rng.uniform(0.11, 0.18)
    pen.oval(0.1, 0.155, girth, _mix(insect.colour, _DARK, 0.15))
    pen.oval(0.12 + 0.015j, 0.1, girth / 2, _mix(insect.colour, _PALE, 0.12))
    pen.oval(0.3, 0.06, girth * 0.65, insect.colour)
    for across in (1j, -1j):
        if insect.thorax_stripes:
            pen.line([0.22 + 0.03 * across, 0.13 + 0.065 * across, 0.03 * across], (245, 245, 245), 0.016)
        pen.oval(0.315 + girth * 0.42 * across, 0.038, girth * 0.3, _DARK if insect.mosquito else (110, 44, 30))
    if insect.mosquito:
        _mouth_and_antennae(pen, rng, insect, male=sex == "Male")


def _legs(pen: Pen, rng: np.random.Generator, insect: Species, side: int) -> None:
    colour = _mix(insect.colour, _DARK, 0.45)
    for hip, angle, bend, length in ((0.18, 1.05, -0.3, 0.2), (0.1, 1.55, 0.3, 0.22), (0.02, 2.15, 0.25, 0.28)):
        if rng.random() < 0.1:  # trapped insects lose legs
            continue
        angles = side * (angle + bend * np.arange(3) + rng.normal(0, 0.16, 3))
        joints = hip + np.r_[0, np.cumsum(length * insect.leg_length * np.exp(1j * angles))]
        pen.line(joints[:2], colour, 0.022)
        pen.line(joints[1:], colour, 0.015)
        for start in 2.82 - 0.42 * np.arange(insect.leg_bands):
            pen.line(np.interp([start, start + 0.15], np.arange(4), joints), (248, 244, 230), 0.02)


def _wing(pen: Pen, rng: np.random.Generator, insect: Species, side: int) -> None:
    half = 0.29 * np.exp(1j * side * rng.uniform(2.05, 2.55))
    root, across = 0.1 + 0.05j * side, -1j * side * half / abs(half)
    width = 0.078 if insect.mosquito else rng.uniform(0.1, 0.15)
    pen.oval(root + half, half, width, _mix(insect.colour, _PALE, 0.4), opacity=0.6)
    for vein in (-0.6, 0, 0.6):
        course = [root, root + half + vein * width * across, root + 1.85 * half + vein * width * across / 2]
        pen.line(course, _mix(insect.colour, _PALE, 0.2), 0.005)
    for along in np.linspace(0.5, 1.7, insect.wing_spots):
        pen.oval(root + along * half + 0.45 * width * across, half * 0.4 / (insect.wing_spots + 0.5), 0.028, _DARK)
    for speckle in range(insect.wing_speckles):
        place = root + rng.uniform(0.35, 1.75) * half + rng.uniform(-0.7, 0.7) * width * across
        pen.oval(place, 0.012, 0.012, _PALE if speckle % 3 == 0 else _DARK)


def _abdomen(pen: Pen, rng: np.random.Generator, insect: Species, sex: str, abdomen: str) -> None:
    width, colour = (0.048 if sex == "Male" else 0.058) * rng.lognormal(0, 0.16), insect.colour
    if not insect.mosquito:
        width = rng.uniform(0.07, 0.17)
    elif abdomen in _ABDOMENS:
        swollen, contents = _ABDOMENS[abdomen]
        fullness = rng.uniform(0.1, 1.1)  # a small meal is hard to tell from none
        width, colour = width + fullness * (swollen - width), _mix(colour, contents, 0.85 * fullness)
    half = 0.3 if insect.mosquito else rng.uniform(0.19, 0.28)
    pen.oval(-half, half + 0.008, width + 0.008, _mix(insect.colour, _DARK, 0.4))
    pen.oval(-half, half, width, colour)
    band = (_PALE, 0.022) if insect.abdomen_bands else (_mix(colour, _DARK, 0.4), 0.007)
    for along in np.linspace(-0.72, 0.6, 6):
        reach = 0.8j * min(width, 0.075) * np.sqrt(1 - along**2)
        pen.line(half * (along - 1) + np.array([reach, -reach]), *band)


def _mouth_and_antennae(pen: Pen, rng: np.random.Generator, insect: Species, male: bool) -> None:
    colour = _mix(insect.colour, _DARK, 0.55)
    proboscis = 0.36 * np.exp(1j * rng.normal(0, 0.08))
    pen.line([0.35, 0.35 + proboscis], colour, 0.015)
    plume = rng.uniform(0.02, 0.11) if male else rng.uniform(0.01, 0.035)
    for side in (1, -1):
        if rng.random() < 0.25:  # broken off in the trap
            continue
        palp = proboscis * (1 if male else insect.palps) * np.exp(0.13j * side)
        pen.line([0.35, 0.35 + palp], colour, 0.014)
        if male and insect.palps > 0.5:
            pen.oval(0.35 + palp, palp * 0.12, 0.02, colour)
        antenna = np.exp(1j * side * rng.uniform(0.55, 0.8))
        pen.line([0.35, 0.35 + 0.27 * antenna], colour, 0.007)
        for along in np.linspace(0.05, 0.25, 11 if male else 5):
            hair = plume * (1.25 - 2.5 * along) * np.exp([0.95j, -0.95j]) * antenna
            pen.line(0.35 + along * antenna + np.array([hair[0], 0, hair[1]]), colour, 0.008 if male else 0.004)


def _mix(first: Colour, second: Colour, share: float) -> Colour:
    red, green, blue = (a + share * (b - a) for a, b in zip(first, second, strict=True))
    return red, green, blue
