"""Downloads, against a server of the test's own."""

import io
import tarfile
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pooch
import pytest
from fakes import scores, small, tree

from defectbench.datasets.public.sources import SOURCES, Archive

NAME = "mvtec_anomaly_detection.tar.xz"


class Publisher(BaseHTTPRequestHandler):
    """Serves a folder, with byte ranges. Each request first takes one of the server's `faults`."""

    def do_GET(self):
        server, path = self.server, self.server.folder / self.path.lstrip("/")
        fault = server.faults.pop(0) if server.faults else None
        server.ranges.append(self.headers["Range"])
        if self.headers["User-Agent"].startswith("python-requests"):  # as Zenodo does
            fault = 403
        if isinstance(fault, int) or not path.is_file():
            return self.send_error(fault or 404)
        content = path.read_bytes()
        start = int(self.headers["Range"][6:-1]) if self.headers["Range"] and fault != "no ranges" else 0
        if start >= len(content):
            return self.send_error(416)
        self.send_response(206 if start else 200)
        self.send_header("Content-Type", "text/html" if fault == "web page" else "application/octet-stream")
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        self.wfile.write(content[start : start + 2**16 if fault == "cut" else None])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Publisher)
    server.folder, server.faults, server.ranges = tmp_path / "served", [], []
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.folder.mkdir()
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    monkeypatch.setattr("defectbench.runtime.downloads.RETRY_SECONDS", (0, 0, 0))
    monkeypatch.setenv("DEFECTBENCH_MIRROR", server.url)
    monkeypatch.chdir(tmp_path)
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def archive(server, vials, monkeypatch):
    path = server.folder / NAME
    with tarfile.open(path, "w:xz", preset=0) as tar:
        tar.add(vials, "vials")
    entry = Archive(NAME, f"{server.url}/{NAME}", f"sha256:{pooch.file_hash(path)}")
    monkeypatch.setitem(SOURCES, "mvtec", replace(SOURCES["mvtec"], archives=(entry,)))
    monkeypatch.delenv("DEFECTBENCH_MIRROR")
    return path


def test_bench_fetches_missing_data_once(archive, cli, vials, tmp_path, no_mlflow):
    command = (
        "bench",
        "--dataset",
        "mvtec",
        "--method",
        "real-only",
        "--evaluators",
        "segmenter",
        *small(tmp_path / "out"),
    )
    said = cli(*command).err
    assert "CC BY-NC-SA" in said and " MB) from" in said
    assert tree(tmp_path / "data/mvtec/vials") == tree(vials) and len(scores(tmp_path / "out"))
    assert "Downloading" not in cli(*command).err


@pytest.mark.parametrize("fault", ["gone", "altered"])
def test_a_failed_download_says_where_to_get_the_file_and_where_to_put_it(fault, archive, cli, vials, tmp_path):
    content = archive.read_bytes()
    archive.unlink() if fault == "gone" else archive.write_bytes(content + b"x")
    error = cli("data", "fetch", "mvtec", ok=False).err
    assert f"Get {NAME} from https://www.mvtec.com, put it in {tmp_path / 'data/mvtec'}" in error
    assert ("checksum is wrong" in error) == (fault == "altered")
    assert ("HTTP 404 Not Found" in error) == (fault == "gone")
    (tmp_path / "data/mvtec" / NAME).write_bytes(content)
    cli("data", "fetch", "mvtec")
    assert tree(tmp_path / "data/mvtec/vials") == tree(vials)


@pytest.mark.parametrize(
    "faults, ranges",
    [
        ([503, 429], [None, None, None]),
        (["cut", 502], [None, "bytes=65536-", "bytes=65536-"]),
        (["cut", "no ranges"], [None, "bytes=65536-"]),
    ],
)
def test_a_download_outlasts_passing_faults_and_goes_on_where_it_stopped(faults, ranges, server, archive, cli, vials):
    server.faults += faults
    cli("data", "fetch", "mvtec", "--data", "got")
    assert server.ranges == ranges and tree(server.folder.parent / "got/vials") == tree(vials)


def test_the_next_command_goes_on_from_a_failed_download(server, archive, cli):
    server.faults += ["cut", 503, 503, 503]
    assert "HTTP 503 Service Unavailable" in cli("data", "fetch", "mvtec", ok=False).err
    cli("data", "fetch", "mvtec")
    assert server.ranges[4:] == ["bytes=65536-"]


@pytest.mark.parametrize("fault, cause", [(403, "HTTP 403 Forbidden"), ("web page", "a web page instead of the file")])
def test_a_refusal_is_named_and_not_tried_again(fault, cause, server, archive, cli):
    server.faults.append(fault)
    assert cause in cli("data", "fetch", "mvtec", ok=False).err and len(server.ranges) == 1


def test_without_their_own_archive_the_vials_come_from_the_whole_dataset(server, cli, vials, tmp_path):
    with tarfile.open(server.folder / "mvtec_ad_2.tar.gz", "w:gz") as tar:
        tar.add(vials, "rice")
        tar.add(vials, "vial")
    error = cli("data", "fetch", "vials", ok=False).err
    assert "vial.tar.gz: HTTP 404" in error and "mvtec_ad_2.tar.gz: its checksum is wrong" in error
    cli("data", "fetch", "vials", "--no-verify")
    assert tree(tmp_path / "data/vials/vial") == tree(vials) and not (tmp_path / "data/vials/rice").exists()


def test_an_archive_that_the_user_holds_is_checked_and_unpacked_safely(archive, cli, vials, tmp_path):
    cli("data", "fetch", "mvtec", "--archive", archive, "--data", "held")
    assert tree(tmp_path / "held/vials") == tree(vials) and archive.exists()
    with tarfile.open(tmp_path / "odd.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo("../../outside"), io.BytesIO())
    assert "checksum" in cli("data", "fetch", "mvtec", "--archive", "odd.tar", "--data", "odd", ok=False).err
    assert (
        "unsafe" in cli("data", "fetch", "mvtec", "--archive", "odd.tar", "--data", "odd", "--no-verify", ok=False).err
    )
    assert not (tmp_path / "outside").exists()


def test_unpacking_makes_no_link_out_of_its_folder(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    link = tarfile.TarInfo("vials/way_out")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
    with tarfile.open(tmp_path / "linked.tar", "w") as tar:
        tar.addfile(link)
    run = cli("data", "fetch", "mvtec", "--archive", "linked.tar", "--data", "linked", "--no-verify", ok=False)
    assert "way_out" in run.err and not (tmp_path / "linked/vials").exists()
