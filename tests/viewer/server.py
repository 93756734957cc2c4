"""OHIF's files and an Orthanc's DICOMweb under one address on this machine."""

import threading
from contextlib import contextmanager, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

OHIF = Path(__file__).resolve().parents[2] / "build" / "ohif"
INSTALLED = OHIF / "installed"
PAGES = {"/viewer": OHIF / "index.html", "/app-config.js": Path(__file__).with_name("app-config.js")}


@contextmanager
def serving(orthanc):
    """Yields the address."""

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            with suppress(ConnectionError):  # A page that closes drops what it was still loading.
                super().__init__(*arguments, directory=OHIF)

        def translate_path(self, path):
            return str(PAGES.get(path.partition("?")[0]) or super().translate_path(path))

        def do_GET(self):
            if self.path.startswith("/dicom-web/"):
                self._relay()
            else:
                super().do_GET()

        def _relay(self):
            # Orthanc builds its links to bulk data from Host.
            answer = orthanc.call("GET", self.path, headers={name: self.headers[name] for name in ("Accept", "Host")})
            self.send_response(answer.status_code)
            self.send_header("Content-Type", answer.headers["Content-Type"])
            self.end_headers()
            self.wfile.write(answer.content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
