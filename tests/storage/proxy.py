"""An HTTP proxy on the loopback address that counts, delays and spoils requests."""

import collections
import contextlib
import http.client
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Proxy(ThreadingHTTPServer):
    """Each request takes the next of `faults`, or else `always`.

    A fault is a status, a status and its headers, "drop", "cut", "stall", "trickle" or
    "no ranges". It may be a function from the request to one of those, or to None.
    """

    request_queue_size = 256

    def __init__(self, target_port, delay=0.0, tls=None):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target_port, self.delay = target_port, delay
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.faults, self.always = collections.deque(), None
        self.replies = []  # the path and the size of each
        self.ended = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.ended.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        pass  # clients hang up when they have seen enough

    def reset(self):
        self.faults.clear()
        self.always, self.delay, self.replies = None, 0.0, []
        return self

    @property
    def sent(self):
        return sum(size for _, size in self.replies)


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.target = http.client.HTTPConnection("127.0.0.1", self.server.target_port)
        with contextlib.closing(self.target):
            super().handle()

    def do_GET(self):
        body = self._body()
        try:
            fault = self.server.faults.popleft()
        except IndexError:
            fault = self.server.always
        fault = fault(self) if callable(fault) else fault
        time.sleep(self.server.delay)
        self.close_connection = fault in ("drop", "cut", "stall")
        if fault == "stall":
            self.server.ended.wait()
        elif isinstance(fault, int | tuple):
            status, headers = (fault, {}) if isinstance(fault, int) else fault
            code = {503: "SlowDown", 429: "TooManyRequests"}.get(status, "InternalError")
            text = f"<Error><Code>{code}</Code><Message>asked by {self.headers}</Message></Error>"
            self._reply(status, [("Content-Length", len(text)), *headers.items()], text.encode())
        elif fault != "drop":
            self._relay(body, fault)

    do_HEAD = do_PUT = do_POST = do_GET

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body, size = b"", None
        while size != 0:  # passed on in its chunks
            size = int(line := self.rfile.readline(), 16)
            body += line + self.rfile.read(size + 2)
        return body

    def _relay(self, body, fault):
        if fault == "no ranges":
            del self.headers["Range"]
        self.target.request(self.command, self.path, body or None, dict(self.headers))
        reply = self.target.getresponse()
        data, headers = reply.read(), reply.getheaders()
        headers = [pair for pair in headers if pair[0].lower() != "connection"]
        if reply.chunked or reply.getheader("Content-Length") is None:
            headers = [pair for pair in headers if pair[0].lower() != "transfer-encoding"]
            headers.append(("Content-Length", len(data)))
        self.server.replies.append((self.path, len(data)))
        sent = {"cut": len(data) // 2, "trickle": 0}.get(fault, len(data))
        self._reply(reply.status, headers, data[:sent])
        for at in range(len(data) if fault == "trickle" else 0):
            self.wfile.write(data[at : at + 1])
            time.sleep(0.02)

    def _reply(self, status, headers, data):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def log_message(self, *_):
        pass
