"""A web server on the loopback address whose answers a test writes."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Scripted(ThreadingHTTPServer):
    """`answer` gives a request's status, headers and body, which may be an iterator of chunks."""

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.requests = answer, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        pass  # clients hang up when they have seen enough


def ranged(request, data, **headers):
    if not (asked := request.headers["Range"]):
        return 200, headers, data
    first, last = map(int, asked.removeprefix("bytes=").split("-"))
    if not (piece := data[first : last + 1]):
        return 416, {"Content-Range": f"bytes */{len(data)}"}, b""
    span = f"bytes {first}-{first + len(piece) - 1}/{len(data)}"
    return 206, {"Content-Range": span, **headers}, piece


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self)
        status, headers, body = self.server.answer(self)
        if isinstance(body, bytes):
            headers, body = {"Content-Length": len(body), **headers}, [body]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.writelines(body)

    def log_message(self, *_):
        pass
