import pytest

from mozzie.config import documents
from mozzie.config.loading import dump_experiment, load_experiment, parse_assignments
from mozzie.errors import InputError

MINE = """extends: vectorbrain
learning_rate: 1e-4  # YAML alone would read this as text
tasks:
  parous:
    classes: {no: [nulliparous], yes: [pondeuse âgée], 007: []}
variants:
  wide: {head_width: 512}
"""


def loaded(tmp_path, text, encoding="utf-8", **options):
    path = tmp_path / "mine.yaml"
    path.write_bytes(text.encode(encoding))
    return load_experiment(path, **options)


def test_a_file_adds_a_task_and_a_variant(tmp_path):
    experiment = loaded(tmp_path, MINE, profile="quick")
    assert list(experiment.base.tasks) == ["species", "sex", "abdomen", "parous"]
    assert list(experiment.base.tasks["parous"].classes) == ["no", "yes", "007"]
    assert (experiment.settings["wide"].head_width, experiment.settings["wide"].learning_rate) == (512, 1e-4)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_by_notepad_reads_the_same(tmp_path, encoding):
    assert loaded(tmp_path, MINE.replace("\n", "\r\n").replace("  ", "\xa0 "), encoding) == loaded(tmp_path, MINE)


def test_set_beats_the_profile_but_not_what_defines_a_variant():
    experiment = load_experiment("vectorbrain", "quick", parse_assignments(["backbone=resnet50", "max_epochs=2"]))
    assert (experiment.settings["full"].backbone, experiment.settings["resnet18"].max_epochs) == ("resnet50", 2)
    assert experiment.settings["resnet18"].backbone == "resnet18.a1_in1k"


@pytest.mark.parametrize("name", ["vectorbrain", "dengue"])
@pytest.mark.parametrize("profile", ["quick", "best", "paper"])
def test_a_written_config_gives_the_same_settings(tmp_path, name, profile):
    experiment = load_experiment(name, profile, {"seed": 3})
    assert loaded(tmp_path, dump_experiment(experiment, list(experiment.variants))).settings == experiment.settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extends: vectorbrain\nlerning_rate: 1", "Did you mean 'learning_rate'"),
        ("extends: vectorbrain\ndetector: {epoch: 1}", "Did you mean 'epochs'"),
        ("extends: vectorbrain\nsearch.metric: accuracy", "Write `search:` and indent"),
        ("extends: vectorbrian", "Did you mean 'vectorbrain'"),
        ("extends: dengue\nprofile: qick", "Did you mean 'quick'"),
        ("extends: dengue\nprofiles: {best: {skip: [lstn]}}", "Did you mean 'lstm'"),
        ("extends: mine.yaml", "extends itself"),
        ("seed: 1\nseed: 2", "line 2: the key 'seed' is given twice"),
        ("view:\n\tframes: 2", "line 2"),
        ("folds: one", "folds cannot be 'one'"),
        ("learning_rate: 0,001", "learning_rate cannot be '0,001'"),
        ("variants: {../up: {}}", "cannot be '../up'"),
        ("seed: !!python/object/apply:os.getpid []", "could not determine a constructor"),
        ("format_version: 99", "newer mozzie"),
        ("", "must hold `key: value` lines"),
    ],
)
def test_a_fault_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, text)


def test_files_past_the_limits_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "MAX_YAML_VALUES", 1000)
    laughs = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
    with pytest.raises(InputError, match="expands to more than"):
        loaded(tmp_path, laughs)
    with pytest.raises(InputError, match="larger than 16 MB"):
        loaded(tmp_path, "#" * (documents.MAX_YAML_BYTES + 1))
