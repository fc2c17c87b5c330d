"""Tables for corpora and calibrations."""

from sqlalchemy import Boolean, Column, Double, Integer, Table, Text

from calibrant.store.schema.base import AnyText, Json, metadata

# A corpus belongs to a metric's key. Its rows are copies, so pruning runs never touches them.
corpus_rows = Table(
    "corpus_rows",
    metadata,
    Column("metric", AnyText, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("row_id", AnyText, nullable=False),
    Column("stratum", AnyText, nullable=False),
    Column("weight", Double, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("fields", Json, nullable=False),
)

labels = Table(
    "labels",
    metadata,
    Column("metric", AnyText, primary_key=True),
    Column("round", Integer, primary_key=True),
    Column("row_key", Text, primary_key=True),
    Column("criterion_key", Text, primary_key=True),
    Column("annotator", AnyText, primary_key=True),
    Column("criterion", AnyText, nullable=False),
    Column("value", Text, nullable=False),
    Column("rubric_version", Text, nullable=False),
    Column("by_model", Boolean, nullable=False),
    Column("in_a_file", Boolean, nullable=False),
    Column("created_at", Double, nullable=False),
)

# The round that counts, and when its labels last changed.
rounds = Table(
    "rounds",
    metadata,
    Column("metric", AnyText, primary_key=True),
    Column("round", Integer, nullable=False),
    Column("changed_at", Double),
)

holdouts = Table(
    "holdouts",
    metadata,
    Column("metric", AnyText, primary_key=True),
    Column("group_key", Text, primary_key=True),
    Column("held_out", Boolean, nullable=False),
)

calibrations = Table(
    "calibrations",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("metric", AnyText, nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("contract", Text, nullable=False, index=True),
    Column("created_at", Double, nullable=False),
    Column("evidence", Json, nullable=False),
    Column("report", Json, nullable=False),
)

# What a judge made of a labelled row, each time that it was asked.
measurements = Table(
    "measurements",
    metadata,
    Column("contract", Text, primary_key=True),
    Column("text_key", Text, primary_key=True),
    Column("replies", Text, primary_key=True),
    Column("served", Text, nullable=False),
    Column("replied_at", Double, nullable=False),
    Column("outcome", Json, nullable=False),
)
