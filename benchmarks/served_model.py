"""One real model behind an OpenAI-compatible server, judging the same reviews through three tools' G-Eval.

python benchmarks/served_model.py DATA_FOLDER --base-url URL --model NAME [TOOL...]

Each tool's score becomes the nearest star. The rows are the first of the odd groups, which no prompt was tuned on.
"""

import argparse
import json
from pathlib import Path

from ruamel.yaml import YAML
from scipy.stats import spearmanr

from calibrant.stats.agreement import weighted_kappa
from calibrant.stats.scale import Scale
from harness import CALIBRANT, HERE, measure, run_peer, scratch
from public_data import human_labels, reporting_rows, write_jsonl

RUBRIC = HERE / "rubrics" / "restaurant_reviews.yaml"
ROWS = {"calibrant": 60, "deepeval": 60, "eval-ai-library": 15}
STARS = Scale.of(1, 5)


def scores_of(tool: str, rows: Path, folder: Path, options: argparse.Namespace) -> tuple[list[float | None], float]:
    if tool == "calibrant":
        command = [CALIBRANT, "run", RUBRIC, "--data", rows, "--judge", f"ollama/{options.model}", "--concurrency", 1]
        measured = measure(
            [*command, "--out", "out.jsonl"], folder, {"OLLAMA_BASE_URL": options.base_url}, allowed=(0, 1, 3)
        )
        return [json.loads(line)["score"] for line in (folder / "out.jsonl").read_text().splitlines()], measured.seconds
    metric = YAML(typ="safe").load(RUBRIC)
    # The peers have their own scales, so the anchors reach them as the two ends of it.
    rubric = f"{metric['criteria']} The lowest score is {metric['anchors'][1]}, the highest {metric['anchors'][5]}."
    task = {"kind": "g_eval", "rows": rows, "model": options.model, "rubric": rubric, "concurrency": 1}
    measured = run_peer(
        tool, options.environments.resolve(), folder, options.base_url, draw_tokens=options.draw_tokens, **task
    )
    return measured.scores, measured.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tools", nargs="*", default=list(ROWS))
    parser.add_argument("--base-url", required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--environments", type=Path, default=Path(".tools/peers"))
    parser.add_argument("--draw-tokens", type=int, help="cap eval-ai-library's draws, which ramble at temperature 2")
    options = parser.parse_args()
    reviews = options.data / "restaurant_reviews"
    humans = human_labels(reviews)
    for tool in options.tools:
        rows = reporting_rows(reviews, ROWS[tool])
        with scratch() as folder:
            scores, seconds = scores_of(tool, write_jsonl(folder / "rows.jsonl", rows), folder, options)
        for count in sorted({size for size in ROWS.values() if size <= len(rows)}):
            pairs = [
                (humans[row["id"]], score)
                for row, score in zip(rows[:count], scores, strict=False)
                if score is not None
            ]
            people, judged = [human for human, _ in pairs], [score for _, score in pairs]
            kappa = weighted_kappa(people, [STARS.label(score) for score in judged], range(len(pairs)))
            figures = {"rows": count, "lost": count - len(pairs), "kappa": kappa.value, "interval": kappa.interval}
            figures |= {"spearman": spearmanr(people, judged).statistic, "seconds_per_row": seconds / len(rows)}
            print(tool, json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
