"""What to do about each problem, in the words of the pages."""

from calibrant.core.errors import Message

_ON_THE_COMMAND_LINE = "That can be given only on the command line."
REMEDIES = {
    "align": "",
    "apply_alignment": "",
    "apply_cuts": "",
    "calibrate_again": "Calibrating again asks about those alone.",
    "calibrate_first": "Calibrate it first.",
    "choose_dimension": "Keep one of them in the file, or name its column `label`.",
    "choose_judge": "Choose one.",
    "choose_sheet": "Name one under Worksheet.",
    "choose_writer": "Choose a model as the writer.",
    "copy_built_in": "Customise it first, under Custom metrics.",
    "discover_first": "Find them under Review first.",
    "export_labels": "Export them from the Labelling page to keep a copy.",
    "force_export": "Import it first.",
    "give_data": "Make a test plan with a dataset.",
    "give_encoding": "Save it as UTF-8, or give its encoding: cp1252, utf-16…",
    "give_labelled_rows": "Give the file the rows' input and actual_output.",
    "give_labels": "Label some rows first.",
    "give_one_of_two_scales": f"Label some good rows too, or state the scale. {_ON_THE_COMMAND_LINE}",
    "give_scale": f"Correct the labels, or state their scale. {_ON_THE_COMMAND_LINE}",
    "give_score_range": f"State their range. {_ON_THE_COMMAND_LINE}",
    "give_scores": f"It needs a file of scores. {_ON_THE_COMMAND_LINE}",
    "import_labels": "Import them under Labelling first.",
    "list_runs": "The Runs page lists them.",
    "lock": "Lock it again.",
    "lock_metric": "",
    "lock_the_loss": "Lock it again so that CI loses it too.",
    "map_column": "Map its column in the plan's Dataset step.",
    "new_round": "",
    "opt_in_field": "Tick {field} under Extra fields to show it to the judge.",
    "recalibrate": "Run a swap test first, which asks the judge afresh.",
    "replace_labels": "Choose to replace stored labels, or a new round if they were made again after a rewrite.",
    "resume_as_it_was": "Start a new run.",
    "retrain_head": "Align it again.",
    "sample_more": "",
    "sample_rows": "Add rows first.",
    "set_judge": "Choose one: {choices}.",
    "set_key": "Set {variable} where the server runs, or choose the judge local, which needs none.",
    "start_worker": "Ask whoever runs the server to start one.",
    "undo_or_lock": "Undo the change, or calibrate and lock again.",
    "write_metric": "That needs the rubric as a metric.",
}


def for_a_page(message: str) -> str:
    return message.worded(REMEDIES) if isinstance(message, Message) else message
