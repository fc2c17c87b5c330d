"""The rules that import-linter cannot see."""

import re
from pathlib import Path

import calibrant
from calibrant.core.remedies import REMEDIES
from calibrant.server.remedies import REMEDIES as ON_PAGES

SOURCE = Path(calibrant.__file__).parent


def test_no_front_end_reaches_the_store_through_the_workspace():
    files = (path for name in ("api", "cli", "server") for path in (SOURCE / name).rglob("*.*"))
    texts = {path.name: path.read_text() for path in files if path.suffix in (".py", ".html")}
    assert [name for name, text in texts.items() if re.search(r"\.store\b", text)] == []


def test_each_remedy_is_worded_for_both_and_no_page_names_a_command():
    used = {code for path in SOURCE.rglob("*.py") for code in re.findall(r'remedy\(\s*"(\w+)"', path.read_text())}
    assert used <= REMEDIES.keys() == ON_PAGES.keys()
    assert [text for text in ON_PAGES.values() if re.search(r"--\w|`calibrant ", text)] == []
