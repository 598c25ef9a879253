"""Finds the photo that an annotation is about, where exports differ in their folders and often repeat names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePath

from mozzie.tables.folders import MEDIA_FOLDER, split_of
from mozzie.tables.paths import Parts, path_parts

_ANNOTATION_FOLDER = re.compile(r"labels?|annotations?")


class PhotoIndex:
    def __init__(self, root: Path, photos: Sequence[PurePath]) -> None:
        """`photos` are relative to `root`."""
        self.root, self.photos = root, photos
        self._by_name: dict[str, dict[Parts, list[PurePath]]] = defaultdict(lambda: defaultdict(list))
        for photo in photos:
            for name in photo.name, photo.stem:
                self._by_name[path_parts(name)[-1]][_without_layout(path_parts(photo.parent.as_posix()))].append(photo)

    def find(self, source: Path, names: Sequence[str]) -> tuple[list[PurePath], int]:
        """The photos that fit the first of the `names` that any does, and how well: more than one is a tie."""
        around = path_parts(source.parent.relative_to(self.root).as_posix())
        for *folders, name in filter(None, map(path_parts, names)):
            if name not in self._by_name:
                continue
            candidates = self._by_name[name]
            if beside := candidates.get(_without_layout((*around, *folders))):
                return beside, len(around) + len(folders) + 2
            words = {*around, *folders}
            if name != path_parts(source.stem)[-1]:  # One file for a whole split, such as instances_train.json.
                words |= set(re.split(r"[ _.-]", source.stem.casefold()))
            fits = {place: fit for place in candidates if (fit := _fit(place, words)) is not None}
            if fits:
                best = max(fits.values())
                tied = [photo for place, fit in fits.items() if fit == best for photo in candidates[place]]
                usual = [photo for photo in tied if any(map(MEDIA_FOLDER.fullmatch, photo.parts))]
                return usual or tied, best
        return [], 0


def _without_layout(folders: Parts) -> Parts:
    return tuple(
        name
        for name in folders
        if not (MEDIA_FOLDER.fullmatch(name) and name[:4] != "obj_") and not _ANNOTATION_FOLDER.fullmatch(name)
    )


def _fit(place: Parts, words: set[str]) -> int | None:
    """How many of a photo's folders are among the words; None if it lies in another split."""
    ours, theirs = ({split_of(name) for name in names} - {None} for names in (place, words))
    if ours and theirs and not ours & theirs:
        return None
    return len(words.intersection(place)) + bool(ours & theirs)
