"""A contact sheet of detections, to judge a detector by eye."""

from collections.abc import Iterable

import cv2
import numpy as np

from mozzie.detection.boxes import Boxes, Picture, corners, transformed

TRUE_COLOUR, FOUND_COLOUR = (0, 200, 0), (255, 0, 80)
SHEET = "samples.png"
_WIDTH = 1440


def box_sheet(entries: Iterable[tuple[Picture, Boxes, Boxes]], columns: int) -> Picture:
    """Pictures in rows, each with its true boxes in green and its detections in red. Boxes are fractions."""
    side, cells = _WIDTH // columns, []
    for picture, true, found in entries:
        scale = side / max(picture.shape[:2])
        size = max(1, round(picture.shape[1] * scale)), max(1, round(picture.shape[0] * scale))
        cell = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
        for boxes, colour in ((true, TRUE_COLOUR), (found, FOUND_COLOUR)):
            for left, top, right, bottom in corners(transformed(boxes, size)).round().astype(int).tolist():
                cv2.rectangle(cell, (left, top), (right, bottom), colour)
        cells.append(cell)
    height = max(len(cell) for cell in cells)
    sheet = np.zeros((-(-len(cells) // columns) * height, _WIDTH, 3), np.uint8)
    for index, cell in enumerate(cells):
        top, left = index // columns * height, index % columns * side
        sheet[top : top + cell.shape[0], left : left + cell.shape[1]] = cell
    return sheet
