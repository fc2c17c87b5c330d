"""Messages name the command line's options. On a page they name the page's controls."""

import re

_PAGE_WORDS = {
    r"Pass `--judge`, or set `judge` in the metric, the plan or calibrant\.yaml\.": "Choose one.",
    r"Apply them with `--apply`\.": "Use Apply cuts.",
    r"with `calibrant stability`, then pin it with `calibrant lock`": "with a swap test, then lock it",
    r"(?:run|Run) `calibrant lock`": "Lock it again",
    r"Run `calibrant calibrate` again": "Calibrate it again",
    r"Keep them with `calibrant labels export`": "Export them from the Labelling page to keep a copy",
    r"Pass `--data` and `--labels`, or start with `calibrant labels sample`": "Label some rows first",
    r"Start with `calibrant labels sample`": "Add rows first",
    r"Rename the column, or map it, as in `--column \w+=NAME`": "Map its column in the plan's Dataset step",
    r"name its encoding, as in `--encoding cp1252` or `--encoding utf-16`": "give its encoding: cp1252, utf-16…",
    r"Choose one with `--sheet`": "Name one under Worksheet",
    r"Add (\S+) to the plan's `extra_fields`": r"Tick \1 under Extra fields",
    r"Use `--replace` to correct labels, or `--new-round`": "Choose to replace stored labels, or a new round",
    r" `calibrant runs` lists them\.": "",
}


def for_the_browser(message: str) -> str:
    for command_line, page in _PAGE_WORDS.items():
        message = re.sub(command_line, page, message)
    return message
