"""The labelled photos that the model finds most like each one under review."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mozzie.reviewing.entries import Entry, items_in
from mozzie.reviewing.picking import unit_length
from mozzie.serving.model import Model
from mozzie.tables.samples import Samples
from mozzie.terminal import progress

_SHOWN = 4
_MOST_CANDIDATES = 1000


def with_examples(entries: Sequence[Entry], samples: Samples, model: Model) -> list[Entry]:
    rows, items = samples.rows, items_in(samples)
    labels = pd.Series([", ".join(filter(None, cells)) for cells in rows[list(samples.classes)].to_numpy()])
    labels = labels[labels != ""].sample(frac=1, random_state=0)
    # The classes take turns, so that a rare one keeps all of its photos.
    labels = labels[labels.groupby(labels).cumcount().sort_values(kind="stable").index[:_MOST_CANDIDATES]]
    observed = progress(model.observe_all(items[at] for at in labels.index), "Finding examples", len(labels))
    known = [(seen, label) for seen, label in zip(observed, labels, strict=True) if seen.embeddings is not None]
    if not known:
        return list(entries)
    points = unit_length([seen.embeddings[0] for seen, _ in known if seen.embeddings is not None])
    group_of = dict(zip(rows["path"], rows["group"], strict=True))

    found = []
    for entry, asked in zip(entries, model.observe_all(entry.item for entry in entries), strict=True):
        order: list[int] = [] if asked.embeddings is None else np.argsort(-points @ asked.embeddings[0]).tolist()
        # A suspect label must not be backed by itself, or by its specimen's other photos.
        own = group_of.get(str(entry.item.media))
        others = [known[at] for at in order if group_of[str(known[at][0].item.media)] != own][:_SHOWN]
        found.append(entry._replace(nearest=[(seen.item._replace(box=seen.box), label) for seen, label in others]))
    return found
