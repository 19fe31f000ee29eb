import functools
import http.server
import threading

import onnx
import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "perfbot"


@pytest.fixture
def write_model(tmp_path):
    """Save a graph written in ONNX's text syntax, with arrays as its weights."""

    def write(graph, path="model.onnx", external=False, **weights):
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> graph {graph}')
        model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        onnx.save(model, tmp_path / path, save_as_external_data=external, location="weights.bin", size_threshold=0)
        return tmp_path / path

    return write


class FileHandler(http.server.SimpleHTTPRequestHandler):
    def end_headers(self):
        # What the hub's client needs to know of a file.
        self.send_header("ETag", f'"{abs(hash(self.path))}"')
        self.send_header("X-Repo-Commit", "1" * 40)
        super().end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The loopback URL at which `tmp_path/www` is served."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(FileHandler, directory=tmp_path / "www")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()
