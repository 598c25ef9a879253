import os
import socket
import string

import pytest

# Set before any library reads them, and inherited by the commands that tests start.
os.environ |= {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
os.environ.pop("MOZZIE_STORAGE", None)

import mozzie


@pytest.fixture(scope="session", autouse=True)
def own_machine(tmp_path_factory):
    """A cache and tracking data of the tests' own, and no network."""
    home, connect = tmp_path_factory.mktemp("home"), socket.socket.connect

    def loopback_only(self, address):
        assert isinstance(address, str | bytes) or address[0] in ("127.0.0.1", "::1", "localhost"), address
        return connect(self, address)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOZZIE_CACHE", str(home / "cache"))
        patch.setenv("HF_HOME", str(home / "hub"))
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{home}/mlruns/mlflow.db")
        patch.setattr(socket.socket, "connect", loopback_only)
        yield


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    return mozzie.simulate_photos(tmp_path_factory.mktemp("photos"), specimens=30, size=96)


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    return mozzie.simulate_videos(tmp_path_factory.mktemp("videos"), cohorts_per_class=3, seconds=2, size=(128, 96))


@pytest.fixture(scope="session")
def tiny_clip(tmp_path_factory):
    import torch
    from transformers import CLIPConfig, CLIPModel, CLIPTokenizer

    letters = [*string.ascii_lowercase, *string.digits, "-"]
    words = [*letters, *(f"{letter}</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    tower = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    text = {"vocab_size": len(words), "bos_token_id": len(words) - 2, "eos_token_id": len(words) - 1}
    config = CLIPConfig(
        text_config=tower | text, vision_config=tower | {"image_size": 32, "patch_size": 8}, projection_dim=16
    )
    folder = tmp_path_factory.mktemp("clip")
    torch.manual_seed(0)
    CLIPModel(config).save_pretrained(folder)
    CLIPTokenizer(vocab={word: number for number, word in enumerate(words)}, merges=[]).save_pretrained(folder)
    return folder
