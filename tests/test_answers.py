"""From logits to the row that a user reads."""

from pathlib import Path

import numpy as np
import pytest

from mozzie.serving.answers import Answers
from mozzie.serving.card import Card, TaskCard
from mozzie.serving.items import Item
from mozzie.serving.observation import Observation

SEX = TaskCard(name="sex", classes=("Female", "Male"), temperature=2, cutoff=0.7)
ABDOMEN = TaskCard(name="abdomen", classes=("Unfed", "Gravid"), cutoff=0.7, not_applicable={"sex": ("Male",)})
CARD = Card(media="photos", tasks=(SEX, ABDOMEN), image_size=32, has_detector=False)


def row(sex_odds, abdomen_odds, unfamiliar=0.0):
    chances = [task.probabilities(np.log([odds])) for task, odds in ((SEX, sex_odds), (ABDOMEN, abdomen_odds))]
    seen = Observation(Item("a", Path("a")), "ok", chances=chances, unfamiliar=np.array([unfamiliar]))
    return next(iter(Answers([seen], CARD)))


def test_confidence_is_at_the_tasks_temperature():
    answer = row([9, 1], [1, 4])
    assert (answer["sex"], answer["abdomen"], answer["status"]) == ("Female", "Gravid", "ok")
    assert (answer["sex_confidence"], answer["abdomen_confidence"]) == pytest.approx((0.75, 0.8))


def test_a_male_has_no_abdomen_status_to_be_unsure_of():
    answer = row([1, 9], [1, 1])
    assert (answer["sex"], answer["abdomen"], answer["status"]) == ("Male", "", "ok")


def test_doubt_and_strangeness_show_in_the_status():
    assert [row([9, 1], [1, 2])["status"], row([9, 1], [1, 4], unfamiliar=2)["status"]] == ["partial", "unfamiliar"]
