"""Reports that are dataclasses: as JSON for the store, and as files."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from calibrant.core import markup
from calibrant.files.text import write_text


@cache
def adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def save_report(path: Path, report: Any, template: str) -> None:
    if path.suffix.lower() == ".json":
        write_text(path, json.dumps(report.as_dict(), indent=2) + "\n")
        return
    from calibrant.reports.html import write_html

    write_html(path, template, report=report)


def for_a_notebook(report: Any, template: str) -> str:
    from calibrant.reports.html import html_text

    return markup.framed(html_text(template, report=report), "Report")
