"""Self-contained HTML: no script, and no request to any host."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined

from calibrant.core import formats
from calibrant.core.case import as_text
from calibrant.core.trajectories import readable
from calibrant.files.text import writing


def environment(*loaders: BaseLoader) -> Environment:
    """Templates that escape everything, with the plots and formats that reports and pages share."""
    templates = Environment(
        loader=ChoiceLoader([*loaders, PackageLoader(__package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    names = ("number", "percent", "percent_range", "figure", "money", "stages", "printable", "request_text")
    templates.filters |= {name: getattr(formats, name) for name in names}
    templates.filters |= {
        "counted": formats.count,
        "as_text": as_text,
        "readable": readable,
        "marked": formats.with_failed_claims,
    }
    return templates


@cache
def _reports() -> Environment:
    return environment()


def html_text(template: str, **values: Any) -> str:
    return _reports().get_template(template).render(**values)


def write_html(path: Path, template: str, **values: Any) -> None:
    with writing(path) as file:
        file.writelines(_reports().get_template(template).generate(**values))
