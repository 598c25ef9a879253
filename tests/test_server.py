"""`serve`, its page, and the MLflow model under MLflow's own server."""

# ruff: noqa: F811
import base64
import http.client
import os
import re
import socket
import subprocess
import tempfile
import threading
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import uvicorn
from browsing import browser, download, stored, tabs, torch_free  # noqa: F401
from fastapi.testclient import TestClient
from PIL import Image
from playwright.sync_api import expect

import mozzie
from mozzie.detection.detector import Detector
from mozzie.serving import server

TOKEN = "0123456789abcdef"


@pytest.fixture(scope="module")
def model(stored):
    return mozzie.load(stored / "photo_run")


@pytest.fixture(autouse=True)
def two_insects_in_a_wide_photo(monkeypatch):
    boxes = np.array([[0.25, 0.5, 0.4, 0.8, 0.9, 0], [0.75, 0.5, 0.4, 0.6, 0.8, 0]], np.float32)
    monkeypatch.setattr(Detector, "_detect", lambda _, rgb, *__, **___: boxes[: rgb.shape[1] // rgb.shape[0]])


@pytest.fixture
def batch(tmp_path, monkeypatch):
    """Names in the working directory, so that `predict` gives the names that an upload has."""
    monkeypatch.chdir(tmp_path)
    sizes = {"a.jpg": 60, "=b.png": 60, "<img src=x>.tif": 60, "wide.jpg": 120, "cut.jpg": 60}
    for number, (name, width) in enumerate(sizes.items()):
        Image.fromarray(np.random.default_rng(number).integers(50 * number + 50, size=(60, width, 3), dtype="u1")).save(
            name
        )
    os.truncate("cut.jpg", 300)
    return [(tmp_path / name).relative_to(tmp_path) for name in sizes]


def client_of(model, token=None):
    return TestClient(server.make_app(model, token), base_url="http://127.0.0.1:8000")


def post(client, paths, headers=None, **query):
    files = [("files", (path.name, path.read_bytes())) for path in paths]
    return client.post("/predict", files=files, params=query, headers=headers)


def predicted(model, paths, per):
    mozzie.predict(model.folder, paths, f"{per}.csv", per=per, counts=f"{per}-counts.csv")
    return pd.read_csv(f"{per}.csv").drop(columns="image", errors="ignore"), pd.read_csv(f"{per}-counts.csv")


def test_a_damaged_upload_spoils_only_its_row_and_none_is_kept(model, batch, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    rows = pd.DataFrame(post(client_of(model), batch).json()["rows"])
    expected = model.predict(batch)
    assert rows["status"].tolist()[3:] == ["several", "unreadable"]
    assert rows.to_csv() == expected.round(5).to_csv()
    assert not list(scratch.iterdir())


def test_a_batch_in_parts_gets_the_answers_of_the_whole(model, batch, monkeypatch):
    client = client_of(model)
    post(client, batch[:2], batch="x")
    post(client, batch[2:], batch="x", after=2)
    again = post(client, batch[2:], batch="x", after=2)  # as after a lost reply
    assert again.json() == post(client, batch).json()
    monkeypatch.setattr(server, "_HELD_ROWS", 6)
    post(client, batch[:2], batch="y")
    assert post(client, batch[:1], batch="x", after=5).status_code == 410
    assert post(client, batch, batch="y", after=2).status_code == 413


def test_limits_are_stated_and_held(model, batch, monkeypatch):
    assert "1,000 photos and 250 MB" in client_of(model).get("/openapi.json").json()["info"]["description"]
    monkeypatch.setattr(server, "REQUEST_PHOTOS", 2)
    monkeypatch.setattr(server, "PHOTO_BYTES", 5000)
    assert post(client_of(model), batch).status_code == 400
    small, large = post(client_of(model), batch[:2]).json()["rows"]
    assert small["species_guess"]
    assert (large["status"], "over the limit" in large["detail"]) == ("unreadable", True)


@pytest.mark.parametrize(
    ("token", "headers", "status"),
    [
        (None, {"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        (None, {"Host": "[::1]:8000"}, 200),
        (None, {"Host": "rebound.test:8000", "Origin": "http://rebound.test:8000"}, 403),
        (None, {"Origin": "http://other.test"}, 403),
        (None, {"Origin": "null"}, 403),
        (None, {"Sec-Fetch-Site": "same-site"}, 403),
        (TOKEN, {}, 401),
        (TOKEN, {"Authorization": f"Bearer {TOKEN[:-1]}"}, 401),
        (TOKEN, {"Authorization": "Basic %"}, 401),
        (TOKEN, {"Authorization": f"Bearer {TOKEN}", "Host": "lab.test"}, 200),
        (TOKEN, {"Authorization": f"Basic {base64.b64encode(f'me:{TOKEN}'.encode()).decode()}"}, 200),
        (TOKEN, {"Authorization": f"Bearer {TOKEN}", "Origin": "http://other.test"}, 403),
    ],
)
def test_who_is_let_in(model, batch, token, headers, status):
    assert post(client_of(model, token), batch[:1], headers).status_code == status


@pytest.mark.parametrize(("host", "token"), [("0.0.0.0", None), ("", None), ("::", ""), ("lab.test", "short")])
def test_another_address_needs_a_real_token(model, host, token, monkeypatch):
    monkeypatch.delattr(socket, "create_server")
    with pytest.raises(mozzie.InputError, match="token"):
        mozzie.serve(model.folder, host=host, token=token)


def test_the_command_needs_no_training_library_and_refuses_a_huge_request_unread(model, batch):
    call = torch_free("serve", model.folder, "--port", "0")
    with subprocess.Popen(call, stderr=subprocess.PIPE, text=True) as process:
        try:
            port = int(re.search(r"http://127\.0\.0\.1:(\d+)", process.stderr.readline())[1])
            form = b'--x\r\nContent-Disposition: form-data; name="files"; filename="a"\r\n\r\n%b\r\n--x--\r\n'
            body = form % batch[0].read_bytes()
            for length, status in (len(body), 200), (server.REQUEST_BYTES + 1, 413):
                with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                    headers = {"Content-Type": "multipart/form-data; boundary=x", "Content-Length": length}
                    connection.request("POST", "/predict", body, headers)
                    assert connection.getresponse().status == status
            with pytest.raises(mozzie.InputError, match="another --port"):
                mozzie.serve(model.folder, port=port)
        finally:
            process.terminate()


@pytest.fixture
def address(model):
    running = uvicorn.Server(uvicorn.Config(server.make_app(model, TOKEN), log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=running.run, args=([listener],))
        thread.start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        running.should_exit = True
        thread.join()


def test_the_page_shows_and_saves_what_predict_gives(model, batch, address, tabs, tmp_path):
    page = tabs.new_page()
    page.goto(f"http://me:{TOKEN}@{address}/")
    page.set_input_files("#camera", batch[0])
    expect(page.get_by_role("status")).to_have_text("1 of 1 answered")
    page.set_input_files("#files", batch)  # with the first one again
    expect(page.get_by_role("status")).to_have_text("5 of 5 answered")
    for per, boxes in ("file", 3), ("insect", 5):
        if per == "insect":
            page.select_option("#per", per)
        expect(page.locator(".box")).to_have_count(boxes)
        rows, counts = predicted(model, batch, per)
        pd.testing.assert_frame_equal(pd.read_csv(download(page, "the table", tmp_path / per)), rows)
        pd.testing.assert_frame_equal(pd.read_csv(download(page, "the counts", tmp_path / per)), counts)
    expect(page.locator("figure").nth(2)).to_contain_text("<img src=x>.tif")
    expect(page.locator("figure").first).to_contain_text("unreadable")
    expect(page.locator("img")).to_have_count(4)
    page.get_by_role("button", name="Remove").nth(1).click()
    expect(page.get_by_role("status")).to_have_text("4 of 4 answered")
    expect(page.locator(".box")).to_have_count(3)


def test_mlflows_server_takes_pictures_and_reads_no_file(model, batch, tmp_path, monkeypatch):
    import mlflow.pyfunc.scoring_server

    from mozzie.experiments.registry import save_pyfunc

    save_pyfunc(model.folder, tmp_path / "logged")
    logged, paths = mlflow.pyfunc.load_model(tmp_path / "logged"), [str(path) for path in batch]
    encoded = [base64.b64encode(path.read_bytes()).decode() for path in batch]
    expected = model.predict(batch)
    for table in {"path": paths}, {"file": paths, "image": encoded}:
        pd.testing.assert_frame_equal(logged.predict(pd.DataFrame(table)), expected)

    monkeypatch.setattr(os, "environ", os.environ.copy())  # MLflow's server leaves a mark there.
    client = TestClient(mlflow.pyfunc.scoring_server.init(logged))

    def answers(**request):
        reply = client.post("/invocations", json=request)
        assert "NaN" not in reply.text
        return pd.DataFrame(reply.json()["predictions"])

    named = answers(dataframe_split={"columns": ["file", "image"], "data": list(zip(paths, encoded, strict=True))})
    assert named.to_csv() == expected.to_csv()
    assert answers(inputs=encoded)["status"].tolist() == expected["status"].tolist()
    assert len(answers(inputs=[f"data:image/jpeg;base64,{encoded[3]}"], params={"per": "insect"})) == 2
    local = [str(tmp_path / "a.jpg"), "."]
    for request in {"inputs": local}, {"inputs": {"image": local}}, {"dataframe_records": [{"image": local}] * 2}:
        assert answers(**request)["status"].tolist() == ["unreadable"] * 2
