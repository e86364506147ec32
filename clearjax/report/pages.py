"""What all reports share: figures saved beside the page and embedded in it, and the templates."""

import base64
import warnings
from collections.abc import Iterable
from pathlib import Path

import jinja2
import matplotlib

from clearjax.core.files import write_atomically
from clearjax.core.text import Best
from clearjax.report import style


def saved(charts: Iterable[style.Chart], methods: list[str], folder: Path) -> list[dict[str, str]]:
    """The charts must be drawn as they are asked for, since the style holds only in here."""
    figures = []
    with matplotlib.rc_context(style.RC), style.of_methods(methods), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the captions still have the name
        for name, title, caption, figure in charts:
            for extension, content in (files := style.rendered(figure)).items():
                write_atomically(folder / "report" / f"{name}.{extension}", content)
            png = base64.b64encode(files["png"]).decode()
            figures.append({"name": name, "title": title, "caption": caption, "png": png})
    return figures


def write_page(template: str, path: Path, **values: object) -> Path:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    page = templates.get_template(f"{template}.html.jinja")
    write_atomically(path, page.render(is_best=lambda cell: isinstance(cell, Best), **values))
    return path
