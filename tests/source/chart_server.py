"""Charts for the tests of fetching, and a server on loopback that publishes them."""

import json
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

from tests.source.samples import config_map


def helm(*arguments, check=True):
    done = subprocess.run(["helm", *map(str, arguments)], capture_output=True, text=True, timeout=60)
    assert not (check and done.returncode), done.stderr
    return done


def database(version, folder):
    """The files of the chart `db`, whose one object is named by the chart's alias and version."""
    return {
        f"{folder}/Chart.yaml": json.dumps({"apiVersion": "v2", "name": "db", "version": version}),
        f"{folder}/templates/a.yaml": config_map('{{ .Chart.Name }}-{{ .Chart.Version | replace "+" "-" }}'),
    }


def package(folder, *versions):
    """Leave an archive of `db` at each version in the folder."""
    for name, text in database("0.0.0", "db").items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    for version in versions:
        helm("package", folder / "db", "--version", version, "--destination", folder)


def use(version, repository="", alias=None, name="db"):
    return {"name": name, "version": version, "repository": repository} | ({"alias": alias} if alias else {})


def depending(*uses, api="v2"):
    return json.dumps({"apiVersion": api, "name": "app", "version": "1.0.0", "dependencies": uses})


@contextmanager
def serving(folder):
    """Yield the server's URL, and the path and Authorization header of each request that it has had."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            requests.append((self.path, self.headers["Authorization"]))
            if self.path.startswith("/private/") and not self.headers["Authorization"]:
                return self.send_error(401)
            self.path = self.path.removeprefix("/private").removeprefix("/mirror")
            return super().do_GET()

        def do_PUT(self):
            requests.append((self.path, self.headers["Authorization"]))
            self.send_error(403)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
            thread.join()
