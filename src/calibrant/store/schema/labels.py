"""Tables for corpora and calibrations."""

from sqlalchemy import Boolean, Column, Double, Integer, Table, Text, false

from calibrant.store.schema.base import AnyText, Json, keys, metadata, required

# A corpus belongs to a metric's key. Its rows are copies, so pruning runs never touches them.
corpus_rows = Table(
    "corpus_rows",
    metadata,
    *keys(metric=AnyText, key=Text),
    *required(row_id=AnyText, stratum=AnyText, weight=Double, created_at=Double, fields=Json),
)

labels = Table(
    "labels",
    metadata,
    *keys(metric=AnyText, round=Integer, row_key=Text, criterion_key=Text, annotator=AnyText),
    *required(criterion=AnyText, value=Text, rubric_version=Text, by_model=Boolean, in_a_file=Boolean),
    *required(created_at=Double),
    Column("note", AnyText, nullable=False, server_default=""),
    Column("is_correction", Boolean, nullable=False, server_default=false()),
)

# The round that counts, and when its labels last changed.
rounds = Table("rounds", metadata, *keys(metric=AnyText), *required(round=Integer), Column("changed_at", Double))

holdouts = Table("holdouts", metadata, *keys(metric=AnyText, group_key=Text), *required(held_out=Boolean))

calibrations = Table(
    "calibrations",
    metadata,
    *keys(id=Integer),
    Column("metric", AnyText, nullable=False, index=True),
    *required(kind=Text),
    Column("contract", Text, nullable=False, index=True),
    *required(created_at=Double, evidence=Json, report=Json),
)

# What a judge made of a labelled row, each time that it was asked.
measurements = Table(
    "measurements",
    metadata,
    *keys(contract=Text, text_key=Text, replies=Text),
    *required(served=Text, replied_at=Double, outcome=Json),
)

# What people made of a dataset's, a run's or a monitor's rows, with no metric in mind. The rows are copies.
reviews = Table(
    "reviews",
    metadata,
    *keys(source=AnyText, row_key=Text, reviewer=AnyText),
    *required(row_id=AnyText, fields=Json, verdict=Text, note=AnyText, created_at=Double),
)

discoveries = Table("discoveries", metadata, *keys(source=AnyText), *required(report=Json))
