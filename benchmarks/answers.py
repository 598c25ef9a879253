"""How often models answer and err: at home, at a new site, on unknown insects and under blur; and their counts.

python -m benchmarks.answers DATA RUNS

DATA holds anopheles/, citizen/, sites/ and phone/. RUNS holds a `mozzie train vectorbrain` of each of TABLES.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageFilter

import mozzie
from mozzie.config.answers import AnswerSettings
from mozzie.scoring.ruling import Evidence
from mozzie.serving.card import Card
from mozzie.serving.counts import count_rows
from mozzie.serving.items import Item

TABLES = {"anopheles": "anopheles/labels.csv", "citizen": "citizen", "sites": "sites/labels.csv"}
TABLES |= {"skin": "sites/skin.csv", "sites_citizen": "sites/citizen.csv"}
BATCHES, BATCH, VERIFIED = 200, 300, 60


def show(title: str, card: Card, answers: pd.Series[str], labels: pd.Series[str]) -> None:
    task, answers = card.tasks[0], answers.fillna("")
    right = [
        said == true or true in task.rule.taxa.get(said, ()) or said == true.split()[0]
        for said, true in zip(answers, labels, strict=True)
    ]
    wrong, given, named = ~np.array(right), (answers != "").to_numpy(), answers.isin(task.classes).to_numpy()
    shares = (f"{rows.mean():6.1%}, {(wrong & rows).sum() / max(1, rows.sum()):6.1%} wrong" for rows in (given, named))
    print(f"{title:30} {len(labels):5} photos | answered {' | species '.join(shares)}", flush=True)


def count_intervals(card: Card, tested: pd.DataFrame) -> pd.DataFrame:
    """Batches drawn from one fold with random class shares, and corrected by the confusions of the others."""
    random, task, found = np.random.default_rng(0), card.tasks[0], []
    folds = tested["fold"].unique()
    for fold in folds:
        ruling = Evidence(tested[tested["fold"] != fold], {task.name: task.classes}, AnswerSettings()).ruling
        own, pool = card.model_copy(update={"tasks": (task,)}).ruled(ruling), tested[tested["fold"] == fold]
        kinds = pd.factorize(pool["label"])[0]
        for _ in range(BATCHES // len(folds)):
            weights = (random.dirichlet(np.ones(kinds.max() + 1)) / np.bincount(kinds))[kinds]
            batch = pool.iloc[random.choice(len(pool), BATCH, p=weights / weights.sum())]
            columns = {"predicted": "species_guess", "confidence": "species_confidence"}
            rows = batch.rename(columns=columns).assign(species="", status="retake", marks="", at=range(BATCH))
            true, share = batch["label"].value_counts(), batch["label"][:VERIFIED].value_counts(normalize=True)
            for verified in None, lambda row: {"species": row["label"]} if row["at"] < VERIFIED else None:
                for line in count_rows(rows.to_dict("records"), own, verified=verified)[: len(task.classes)]:
                    p = share.get(line["species"], 0)
                    alone = 2 * 1.96 * BATCH * np.sqrt(p * (1 - p) / VERIFIED * (1 - VERIFIED / BATCH))
                    covered = line["low"] <= true.get(line["species"], 0) <= line["high"]
                    found.append((bool(verified), covered, line["high"] - line["low"], alone))
    return pd.DataFrame(found, columns=["verified", "covered", "width", "sample alone"]).groupby("verified").mean()


def main(data: Path, runs: Path) -> None:
    models = {name: mozzie.load(runs / name) for name in TABLES}
    for name in "anopheles", "citizen":
        variant = models[name].card.provenance["variant"]
        tested = pd.read_csv(runs / name / "predictions.csv").query("task == 'species' and level == 'image'")
        tested = tested[tested["variant"] == variant]
        show(f"{name}, test folds", models[name].card, tested["answer"], tested["label"])
        print(count_intervals(models[name].card, tested).round(3))

    trials = [("skin", "citizen"), ("sites_citizen", "skin"), *((name, "unknown") for name in list(TABLES)[2:])]
    for name, other in trials:
        table = data / "sites" / f"{other}.csv"
        show(
            f"{name} on {other}",
            models[name].card,
            models[name].predict(table)["species"],
            pd.read_csv(table)["species"],
        )

    model = models["anopheles"]
    others = sorted(path for genus in ("Aedes", "Culex") for path in data.glob(f"citizen/{genus}*/*.jpg"))[::4]
    for title, photos in ("citizen", others), ("phone", sorted(data.glob("phone/*.jpg"))):
        show(f"anopheles on {title}", model.card, model.predict(photos)["species"], pd.Series(["other"] * len(photos)))

    labels = pd.read_csv(data / TABLES["anopheles"])
    held_out = pd.read_csv(runs / "anopheles/holdout.csv")["image"].map(lambda path: Path(path).name)
    labels = labels[labels["image"].map(lambda path: Path(path).name).isin(held_out)]
    for radius in 0, 1, 2, 3, 5:
        blurred = (
            Image.open(data / "anopheles" / name).filter(ImageFilter.GaussianBlur(radius)) for name in labels["image"]
        )
        boxes = labels[["cx", "cy", "w", "h"]].itertuples(index=False, name=None)
        rows = model.answer(
            Item("", np.array(photo.convert("RGB")), box) for photo, box in zip(blurred, boxes, strict=True)
        )
        show(
            f"hold-out, blur of {radius} px", model.card, pd.Series([row["species"] for row in rows]), labels["species"]
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path)
    main(**vars(parser.parse_args()))
