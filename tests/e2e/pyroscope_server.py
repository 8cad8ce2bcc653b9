"""A loopback server that holds pushes to the default limits of Pyroscope's distributor."""

import base64
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pprof_files import Pprof

WORD = r"[a-zA-Z_]\w*"


def check_series(series):
    labels = {pair["name"]: pair["value"] for pair in series["labels"]}
    assert len(labels) == len(series["labels"]), "duplicate label"
    assert re.fullmatch(WORD, labels["__name__"]) and labels["service_name"]
    for sample in series["samples"]:
        profile = Pprof(base64.b64decode(sample["rawProfile"], validate=True))
        assert profile.size <= 2 * 2**20, "over the burst limit"
        assert len(profile.samples) <= 16000, "too many samples"
        assert not profile.start or -3600 < profile.start / 1e9 - time.time() < 600
        assert profile.types and profile.period_type
        assert all(re.fullmatch(WORD, word) for pair in profile.types for word in pair)
        for each in profile.samples:
            merged = {**labels, **each.labels}
            assert len(each.frames) <= 1000 and len(merged) <= 30
            assert all(re.fullmatch(WORD, name) and len(name) <= 1024 for name in merged)
            assert all(len(value.encode()) <= 2048 for value in merged.values())
        yield labels, profile


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        server.headers.append(self.headers)
        status, reply = next(server.statuses, 200), str(self.headers["Authorization"])
        if status is None:
            server.closing.wait()
            return
        server.closing.wait(server.delay)
        try:
            assert self.path == "/push.v1.PusherService/Push"
            assert self.headers["Content-Type"] == "application/json"
            found = [each for series in json.loads(body)["series"] for each in check_series(series)]
            for labels, profile in found if status == 200 else []:
                server.store(labels, profile)
        except Exception as error:
            server.broken_rules.append(error)
            status = 400
        self.send_response(status)
        self.send_header("Content-Length", len(reply))
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(reply.encode())

    def log_message(self, *arguments):
        pass


class Pyroscope(ThreadingHTTPServer):
    """Answers with each of `statuses` (None never answers), and from then on with 200."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.statuses = iter(())
        self.delay = 0  # seconds before each answer
        self.headers, self.accepted, self.broken_rules = [], [], []
        self.stored_keys = set()
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()

    def store(self, labels, profile):
        """As Pyroscope does, silently keeps only one profile for each series and millisecond."""

        def get_key(sample):
            series = frozenset({**labels, **sample.labels}.items())
            return series, tuple(profile.types), millisecond

        millisecond = (profile.start or time.time_ns()) // 1_000_000
        profile.samples = [s for s in profile.samples if get_key(s) not in self.stored_keys]
        self.stored_keys.update(map(get_key, profile.samples))
        self.accepted.append((labels, profile))

    def use_tls(self, context):
        self.RequestHandlerClass = lambda connection, *rest: Handler(
            context.wrap_socket(connection, server_side=True), *rest
        )
        self.url = self.url.replace("http", "https")

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def total(self):
        return sum(profile.total() for _, profile in self.accepted)
