"""The page's routes."""

from collections.abc import Callable
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from urllib.parse import parse_qs
from wsgiref.types import WSGIEnvironment

import jinja2

from reconciler.daemon.feeds import Feeds
from reconciler.daemon.http.page import rows
from reconciler.daemon.http.page.details import Details
from reconciler.daemon.http.page.rows import Row
from reconciler.daemon.http.server import Reply
from reconciler.daemon.monitor import Known
from reconciler.daemon.monitors import Monitors
from reconciler.model.app_health import WORST_FIRST
from reconciler.model.publishing import published_text
from reconciler.model.text import plural, shorten, visible
from reconciler.report import moments, wording
from reconciler.report.contents import content_lines
from reconciler.report.diff import diff_lines

_HERE = Path(__file__).parent
_FILES = {"/page.css": "text/css", "/page.js": "text/javascript"}
_ROWS = 200
"""How many apps or objects a page lists. A search finds the others."""


class Site:
    def __init__(self, feeds: Feeds, monitors: Monitors, troubles: Callable[[], dict[str, str]]) -> None:
        self._feeds, self._monitors, self._troubles = feeds, monitors, troubles
        self.details = Details(feeds, monitors)
        self._templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(_HERE),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=lambda value: visible(shorten(published_text(value), 1000)) if type(value) is str else value,
        )
        self._templates.globals |= {
            "wording": wording,
            "moments": moments,
            "plural": plural,
            "diff_lines": diff_lines,
            "content_lines": content_lines,
            "relative": lambda moment: moments.relative(moment, datetime.now(UTC)),
            "health_tones": rows.HEALTH_TONES,
            "most": _ROWS,
        }

    def answer(self, request: WSGIEnvironment) -> Reply:
        path = request["PATH_INFO"]
        if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
            return Reply(405, b"The status page is read-only.\n")
        if path in _FILES:
            return Reply(200, (_HERE / path[1:]).read_bytes(), _FILES[path])
        query = parse_qs(request.get("QUERY_STRING", "")).get("q", [""])[0].strip()[:200]
        if path == "/":
            return self._overview(query)
        if path.startswith("/app-") and "/" not in path[1:]:
            return self._app(path.removeprefix("/app-"), query)
        return Reply(404, b"Not found.\n")

    def _row(self, known: Known) -> Row:
        head = self._feeds.head_of(known.app)
        return rows.row_of(known, head.commit if head else None)

    def _overview(self, query: str) -> Reply:
        every, head = rows.in_order(map(self._row, self._monitors.known())), self._feeds.platform.poller.head
        shown = [row for row in every if row.matches(query)]
        objects = ((key, row) for row in every for key in row.keys if rows.is_named(key, query)) if query else iter(())
        names = {row.app.name for row in shown}
        fleets = rows.fleets(every, head.revision.apps.members if head else {})
        return self._page(
            "overview.html",
            title=rows.title(every, len(self._troubles())) if head or every else "Starting",
            total=len(every),
            counts=rows.counts(every),
            rows=shown,
            objects=list(islice(objects, _ROWS + 1)),
            fleets=[fleet for fleet in fleets if any(row.app.name in names for row in fleet.rows)],
            query=query,
        )

    def _app(self, name: str, query: str) -> Reply:
        every = {known.app.name: known for known in self._monitors.known()}
        if name not in every:
            return self._page("gone.html", 404, name=name)
        row, details = self._row(every[name]), self.details
        objects = [one for one in details.objects(row) or () if rows.is_named(one.key, query)]
        dependents = (self._row(every[other]) for other in self._feeds.dependents.get(name, ()) if other in every)
        return self._page(
            "app.html",
            row=row,
            objects=sorted(
                objects, key=lambda one: (WORST_FIRST.index(one.state if one.tells else "healthy"), not one.pods)
            ),
            files=details.files(row),
            undeployed=details.undeployed(row),
            waiting=[other for other in dependents if other.standing.status and other.standing.status.waiting],
            history=details.history(row),
            query=query,
        )

    def _page(self, template: str, status: int = 200, **values: object) -> Reply:
        platform = self._feeds.platform
        common = {"source": platform.project.repository.display, "head": platform.poller.head}
        text = self._templates.get_template(template).render(troubles=self._troubles(), **common, **values)
        return Reply(status, text.encode(errors="replace"), "text/html")
