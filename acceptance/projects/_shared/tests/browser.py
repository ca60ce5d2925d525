"""Headless Chromium, driven over pipes. A debugging port would be on the loopback that the candidate shares."""

import json
import subprocess

# Chromium reads commands from descriptor 3 and answers on 4. Its own sandbox needs privileges that a container lacks.
COMMAND = """exec chromium-headless-shell --remote-debugging-pipe --no-sandbox --no-zygote --disable-gpu \
    --user-data-dir=/tmp/browser 3<&0 4>&1 </dev/null >/dev/null 2>&1"""


class Browser:
    def __enter__(self):
        self.process = subprocess.Popen(COMMAND, shell=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.session, self.events, self.unread, self.sent = {}, [], b"", 0
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", **target, flatten=True)
        self.send("Page.enable")
        self.send("Page.setLifecycleEventsEnabled", enabled=True)
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()

    def open(self, url):
        loader = self.send("Page.navigate", url=url)["loaderId"]
        loaded = {"name": "load", "loaderId": loader}
        if not any(loaded.items() <= event.items() for event in self.events):
            self.receive(lambda message: loaded.items() <= message.get("params", {}).items())

    def evaluate(self, script):
        """What the script gives once awaited, or None if it throws."""
        answer = self.send("Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True)
        return None if "exceptionDetails" in answer else answer["result"].get("value")

    def send(self, method, **params):
        self.sent += 1
        command = {"id": self.sent, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        self.process.stdin.flush()
        # A page that navigates away mid-script makes the browser answer with an error.
        answer = self.receive(lambda message: message.get("id") == self.sent)
        assert "result" in answer, answer
        return answer["result"]

    def receive(self, wanted):
        while True:
            while b"\0" not in self.unread:
                chunk = self.process.stdout.read1()
                if not chunk:
                    raise RuntimeError("the browser ended")
                self.unread += chunk
            text, _, self.unread = self.unread.partition(b"\0")
            if wanted(message := json.loads(text)):
                return message
            self.events.append(message.get("params", {}))
