"""Apps' manifests as a stream of YAML documents, for `reconciler render`."""

from collections.abc import Iterator

from reconciler.model.app import Rendered
from reconciler.model.outcome import HIDDEN
from reconciler.model.text import visible
from reconciler.report import wording
from reconciler.report.yaml_lines import yaml_lines

_FIRST = ("apiVersion", "kind", "metadata")


def documents(app: str, rendered: Rendered) -> Iterator[str]:
    """Yield a document for each manifest, whose secret values must be hidden already."""
    for manifest in rendered.manifests:
        comments = [f"# App {visible(app)}, from {visible(wording.place(manifest))}"]
        if HIDDEN.encode() in manifest.raw:
            comments.append("# Some values are hidden, so do not apply this.")
        body = manifest.body()
        in_order = {name: body[name] for name in _FIRST if name in body} | body
        yield "\n".join(["---", *comments, *yaml_lines(in_order)]) + "\n"
