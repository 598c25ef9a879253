"""Draws short films of rigs, and the faults that real ones have."""

import av
import cv2
import numpy as np

RATE, SPEED = 10, 30
FONT = cv2.FONT_HERSHEY_SIMPLEX


def save(path, pictures, rate=RATE):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate, {"preset": "ultrafast", "crf": "18", "threads": "1"})
        for number, picture in enumerate(pictures):
            if not number:
                stream.codec_context.height, stream.codec_context.width = picture.shape
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture.clip(0, 255).astype(np.uint8), "gray")))
        container.mux(stream.encode())
    return path


def with_animals(floor, places, facing=0, axes=(5, 2.5), light=0.25):
    """`places` are x + iy. An animal lets this share of the `light` through."""
    cover = np.zeros(floor.shape, np.uint8)
    for place, angle in np.broadcast(places, facing):
        centre, size = (round(16 * place.real), round(16 * place.imag)), [round(16 * axis) for axis in axes]
        cv2.ellipse(cover, centre, size, np.degrees(angle), 0, 360, 255, -1, cv2.LINE_AA, 4)
    return floor * (1 - (1 - light) / 255 * cover.astype(np.float32))


def circling(centres, radius, frame, speed=SPEED):
    """Places and headings."""
    angles = np.arange(len(centres)) ** 2 * 0.9 + speed / radius * frame / RATE
    return np.asarray(centres) + radius * np.exp(1j * angles), angles + np.pi / 2


def cage_floor():
    floor = 180 + cv2.resize(np.random.default_rng(0).normal(0, 3, (12, 16)), (240, 180), interpolation=cv2.INTER_CUBIC)
    cv2.rectangle(floor, (12, 24), (228, 168), 90, 3)
    for x in range(24, 228, 24):
        cv2.circle(floor, (x, 160), 1, 70, -1)
    return floor.astype(np.float32)


def cage(fault=lambda picture, frame: picture, frames=80):
    """Four dark animals walk in circles at SPEED."""
    floor, rng = cage_floor(), np.random.default_rng(1)
    for frame in range(frames):
        picture = with_animals(floor, *circling([70 + 62j, 170 + 62j, 70 + 124j, 170 + 124j], 23, frame))
        yield fault(picture, frame) + 1.5 * rng.standard_normal(floor.shape, np.float32)


def plate(rows=3, columns=4, resting=(), empty=(), frames=60):
    """Backlit wells that nearly touch, a little askew and dimmer towards one corner. Flies keep to the walls."""
    grid = (np.arange(columns) + 1j * np.arange(rows)[:, None]).ravel()
    centres = 75 + 50j + 56 * grid * np.exp(0.02j)
    floor, rng = np.full((56 * rows + 70, 56 * columns + 70), 25, np.uint8), np.random.default_rng(2)
    for centre in centres:
        cv2.circle(floor, (round(centre.real), round(centre.imag)), 25, 230, -1, cv2.LINE_AA)
    floor = cv2.GaussianBlur(floor, (0, 0), 1) * np.outer(*(np.linspace(1, 0.75, side) for side in floor.shape))
    speeds = np.where(np.isin(np.arange(len(grid)), resting), 0, SPEED)
    for frame in range(frames):
        flies = (np.delete(each, list(empty)) for each in circling(centres, 22, frame, speeds))
        yield with_animals(floor, *flies) + 1.5 * rng.standard_normal(floor.shape, np.float32)


def written(text, place, size, tone, behind=None, weight=1):
    def fault(picture, frame):
        picture = picture.clip(0, 255).astype(np.uint8)
        (width, height), _ = cv2.getTextSize(text(0), FONT, size, weight)
        if behind is not None:
            cv2.rectangle(
                picture, (place[0] - 3, place[1] + 3), (place[0] + width + 3, place[1] - height - 3), behind, -1
            )
        return cv2.putText(picture, text(frame), place, FONT, size, tone, weight, cv2.LINE_AA)

    return fault


def clock(frame):
    return f"2031-05-04 10:15:{7 + frame // RATE:02d}"


def knocked(x, y, degrees=0, at=40):
    def fault(picture, frame):
        matrix = cv2.getRotationMatrix2D((100, 80), degrees, 1) + np.array([(0, 0, x), (0, 0, y)])
        moved = cv2.warpAffine(picture, matrix, picture.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        return moved if frame >= at else picture

    return fault


def lit(light):
    return lambda picture, frame: picture * (light(np.linspace(0, 1, picture.shape[1])) if frame >= 35 else 1)


def hand(tone):
    def fault(picture, frame):
        tip = round(190 - 140 * np.sin(np.pi * np.clip((frame - 20) / 15, 0, 1)))
        for finger in range(4):
            cv2.line(picture, (80 + 12 * finger, tip + 4 * abs(finger - 1)), (80 + 12 * finger, 200), tone, 9)
        return cv2.rectangle(picture, (75, tip + 40), (122, 240), tone, -1)

    return fault


def blinking(radius, tone):
    return lambda picture, frame: cv2.circle(picture, (120, 11), radius, tone, -1) if frame % 10 < 5 else picture


FAULTS = {
    "dark clock": written(clock, (8, 16), 0.45, 20),
    "white clock": written(clock, (8, 16), 0.45, 255),
    "clock in a box": written(clock, (30, 96), 0.35, 255, behind=0),
    "bold counter": written(lambda frame: f"{frame * 37:05d}", (60, 20), 0.8, 0, weight=2),
    "lone digit": written(lambda frame: str(frame // 4 % 10), (115, 98), 0.5, 30),
    "dark lamp": blinking(4, 30),
    "large lamp": blinking(10, 255),
    "knock": knocked(6.5, -4),
    "hard knock": knocked(-19, 9, 2, at=15),
    "nudge": knocked(0.7, 0),
    "dimmed": lit(lambda x: 0.5),
    "lamp moved": lit(lambda x: 0.45 + 0.8 * x),
    "shadow": lit(lambda x: np.where(x < 0.45, 0.55, 1)),
    "dark hand": hand(40),
    "pale hand": hand(250),
    "lights out": lambda picture, frame: picture * (0.02 if 30 <= frame < 40 else 1),
    "card": lambda picture, frame: picture * 0 + 150 if frame < 10 else picture,
}
