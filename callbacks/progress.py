"""Lightning's progress bar, for one fit among many."""

from typing import Any

from lightning.pytorch.callbacks import TQDMProgressBar


class PassingProgressBar(TQDMProgressBar):
    """It leaves no line behind."""

    def init_train_tqdm(self) -> Any:
        bar = super().init_train_tqdm()
        bar.leave = False
        return bar

    def get_metrics(self, *arguments: Any) -> dict[str, Any]:
        return {name: value for name, value in super().get_metrics(*arguments).items() if name != "v_num"}
