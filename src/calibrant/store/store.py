"""The store's parts, over one database."""

from calibrant.store.calibrations import Calibrations
from calibrant.store.database import Database
from calibrant.store.drift import Drift
from calibrant.store.events import Events
from calibrant.store.exports import Exports
from calibrant.store.labels import Labels
from calibrant.store.ledger import Ledger
from calibrant.store.monitors import Monitors
from calibrant.store.replies import Replies
from calibrant.store.reviews import Reviews
from calibrant.store.runs import Runs
from calibrant.store.tasks import CalibrationTasks, Workers
from calibrant.store.traces import Traces
from calibrant.store.turns import Turns


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.runs = Runs(database)
        self.replies = Replies(database)
        self.ledger = Ledger(database)
        self.labels = Labels(database)
        self.reviews = Reviews(database)
        self.calibrations = Calibrations(database)
        self.monitors = Monitors(database)
        self.events = Events(database)
        self.traces = Traces(database)
        self.exports = Exports(database)
        self.drift = Drift(database)
        self.workers = Workers(database)
        self.calibration_tasks = CalibrationTasks(database)
        self.turns = Turns(database)
