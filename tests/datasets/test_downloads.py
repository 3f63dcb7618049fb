import hashlib
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import omicskit as ok
from omicskit.data import downloads

CONTENT = b"sample,value\n" + b"a,1\n" * 5000
PATH = "study/table.csv"


class FaultyHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.request_count += 1
        fault = self.server.fault
        self.send_response(404 if fault == "not found" else 200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(
            {"truncated": CONTENT[:100], "modified": CONTENT.upper()}.get(fault, CONTENT)
        )

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    """Serve the only pinned file from a loopback server."""
    with HTTPServer(("127.0.0.1", 0), FaultyHandler) as server:
        server.request_count, server.fault = 0, None
        url = f"http://127.0.0.1:{server.server_port}/table.csv"
        digest = hashlib.sha256(CONTENT).hexdigest()
        server.source = downloads.Source(PATH, url, digest, len(CONTENT), "CC0", "This test")
        monkeypatch.setattr(downloads, "read_manifest", lambda: {PATH: server.source})
        monkeypatch.delenv("OMICSKIT_DATA", raising=False)
        monkeypatch.setenv("OMICSKIT_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_file_is_downloaded_once(server):
    assert downloads.locate(PATH).read_bytes() == CONTENT
    downloads.locate(PATH)
    assert server.request_count == 1


def test_corrupt_copy_is_downloaded_again(server):
    downloads.locate(PATH).write_bytes(b"damaged")
    assert downloads.locate(PATH).read_bytes() == CONTENT


@pytest.mark.parametrize("fault", ["truncated", "modified", "not found"])
def test_failed_download_leaves_no_file_and_reports_the_url(server, tmp_path, fault):
    server.fault = fault
    with pytest.raises(ok.datasets.DownloadError) as error:
        downloads.locate(PATH)
    target = tmp_path / "cache" / PATH
    for expected in (server.source.url, server.source.sha256, str(target)):
        assert expected in str(error.value)
    assert not list(target.parent.iterdir())

    target.write_bytes(CONTENT)
    assert downloads.locate(PATH) == target
    assert server.request_count == 1


def test_data_directory_prevents_network_access(server, tmp_path, monkeypatch):
    directory = ok.datasets.fetch(tmp_path / "my data")
    ok.datasets.fetch(directory)
    monkeypatch.setenv("OMICSKIT_DATA", str(directory))
    assert downloads.locate(PATH) == directory / PATH

    (directory / PATH).write_bytes(b"edited")
    with pytest.raises(downloads.ChecksumError, match="wrong checksum"):
        downloads.locate(PATH)
    (directory / PATH).unlink()
    with pytest.raises(ok.datasets.DownloadError, match="missing"):
        downloads.locate(PATH)
    assert server.request_count == 1


def test_fetch_continues_after_a_failed_file(server, tmp_path, monkeypatch):
    mismatched = server.source._replace(path="first.csv", sha256="0" * 64)
    monkeypatch.setattr(
        downloads, "read_manifest", lambda: {"first.csv": mismatched, PATH: server.source}
    )
    with pytest.raises(ok.datasets.DownloadError, match="first.csv"):
        ok.datasets.fetch(tmp_path / "data")
    assert (tmp_path / "data" / PATH).read_bytes() == CONTENT


def test_unknown_file_is_rejected(server):
    with pytest.raises(ok.InputError, match="other.csv"):
        downloads.locate("other.csv")


PARSED_FILES = []


def count_lines(file):
    PARSED_FILES.append(file)
    return len(file.read_bytes().splitlines())


def test_parsed_file_is_cached(server, tmp_path, monkeypatch):
    PARSED_FILES.clear()
    assert [downloads.load_parsed(PATH, count_lines) for _ in range(2)] == [5001, 5001]
    assert len(PARSED_FILES) == 1

    monkeypatch.setenv("OMICSKIT_DATA", str(tmp_path / "cache"))
    (tmp_path / "not a directory").touch()
    monkeypatch.setenv("OMICSKIT_CACHE", str(tmp_path / "not a directory"))
    with pytest.raises(ok.InputError, match="Set OMICSKIT_CACHE"):
        downloads.load_parsed(PATH, count_lines)


def test_every_file_is_pinned_to_a_commit_and_credited():
    for source in downloads.read_manifest().values():
        assert re.match(r"https://[^/]+/[^/]+/[^/]+/[0-9a-f]{40}/", source.url)
        assert re.fullmatch("[0-9a-f]{64}", source.sha256)
        assert source.terms and source.credit
