"""Headless Chromium, driven through its DevTools pipe. It can resolve no host name."""

import base64
import itertools
import json
import os
import select
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from .tools import need

FLAGS = (
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
)
TIMEOUT = 60
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


class Browser:
    """One tab. `problems` and `requests` are those since the last open()."""

    def __init__(self, width: int = 1280, height: int = 800) -> None:
        self.problems: list[Any] = []
        self.requests: list[str] = []
        self._home = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        # Chromium reads descriptor 3 and writes 4.
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
            + [str(need("chromium")), *FLAGS, f"--user-data-dir={self._home.name}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._received = b""
        self._numbers = itertools.count(1)
        self._is_loaded = False
        self._session: dict[str, str] = {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def close(self) -> None:
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        self._home.cleanup()

    def _receive(self) -> Any:
        assert self._process.stdout
        pipe = self._process.stdout.fileno()
        while b"\0" not in self._received:
            assert select.select([pipe], [], [], TIMEOUT)[0], "Chromium does not answer"
            block = os.read(pipe, 1 << 20)
            assert block, "Chromium has ended"
            self._received += block
        text, _, self._received = self._received.partition(b"\0")
        message = json.loads(text)
        method = message.get("method")
        if method in ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"):
            self.problems.append(message["params"])
        elif method == "Network.requestWillBeSent":
            self.requests.append(message["params"]["request"]["url"])
        self._is_loaded |= method == "Page.loadEventFired"
        return message

    def call(self, method: str, **parameters: Any) -> Any:
        assert self._process.stdin
        number = next(self._numbers)
        request = {"id": number, "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self._receive()).get("id") != number:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def evaluate(self, script: str) -> Any:
        reply = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def open(self, path: Path) -> None:
        """Returns once the page has been painted."""
        self.problems, self.requests, self._is_loaded = [], [], False
        self.call("Page.navigate", url=path.as_uri())
        while not self._is_loaded:
            self._receive()
        self.evaluate(PAINTED)
        self.requests.remove(path.as_uri())

    def text(self, selector: str) -> str:
        return str(self.evaluate(f"document.querySelector({json.dumps(selector)}).textContent"))

    def box(self, selector: str) -> dict[str, float]:
        element = f"document.querySelector({json.dumps(selector)})"
        return dict(self.evaluate(f"{element}.getBoundingClientRect().toJSON()"))

    def frame(self, name: str) -> tuple[float, float]:
        """The middle of the first box of the flame graph that has this name."""
        found = self.evaluate(
            "flame.rows.flat().filter(({node}) => node.frame >= 0 &&"
            f" profile.frames[node.frame].name === {json.dumps(name)})"
            ".map(({node, x, width}) => [x + width / 2, (node.depth + 0.5) * ROW_HEIGHT])[0]"
        )
        assert found, f"{name} is not drawn"
        corner = self.box("#flame canvas")
        return corner["x"] + found[0], corner["y"] + found[1]

    def mouse(self, action: str, x: float, y: float, button: str = "left") -> None:
        """The action is Moved, Pressed or Released."""
        event = {"type": f"mouse{action}", "button": button, "clickCount": 1}
        self.call("Input.dispatchMouseEvent", x=x, y=y, **event)

    def click_at(self, x: float, y: float, button: str = "left") -> None:
        self.mouse("Pressed", x, y, button)
        self.mouse("Released", x, y, button)

    def click(self, selector: str) -> None:
        box = self.box(selector)
        self.click_at(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    def press(self, *keys: str) -> None:
        for key in keys:
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, text=key * (len(key) == 1))
            self.call("Input.dispatchKeyEvent", type="keyUp", key=key)

    def screenshot(self) -> bytes:
        """A PNG."""
        self.evaluate(PAINTED)
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
