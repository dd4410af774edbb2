"""The history file: where it is, its schema, and which listeners are still writing to it."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import platformdirs

from harken.engines.errors import HarkenError
from harken.realtime.private_files import create_private, private_folder

SCHEMA_VERSION = 2
APPLICATION_ID = int.from_bytes(b"hrkn")
DEFAULT_DAYS = 365
TABLES = EVENTS, SCENES = "events", "scenes"
_COLUMNS = """(
    time_ms INTEGER NOT NULL,
    id TEXT NOT NULL,
    source TEXT NOT NULL,
    label TEXT NOT NULL,
    score REAL NOT NULL,
    duration_s REAL NOT NULL,
    open_in_run TEXT,
    PRIMARY KEY (time_ms, id)
) WITHOUT ROWID"""
# It only adds what is missing, so it also brings a history of schema 1 up to date.
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS {EVENTS} {_COLUMNS};
CREATE TABLE IF NOT EXISTS {SCENES} {_COLUMNS};
CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value NOT NULL);
INSERT OR IGNORE INTO settings VALUES ('days', {DEFAULT_DAYS});
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""


def default_file() -> Path:
    return platformdirs.user_data_path("harken", appauthor=False) / "history.sqlite"


def connect(file: Path, wait_s: float) -> sqlite3.Connection:
    """Open a history, or make it. `sqlite3.OperationalError` and `OSError` may pass with time."""
    private_folder(file.parent)
    with suppress(FileExistsError):
        create_private(file).close()
    connection = sqlite3.connect(file, wait_s, check_same_thread=False)
    try:
        owner, version, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and owner != APPLICATION_ID:
            raise HarkenError(f"{file}: a database, but not a history of harken's")
        if version > SCHEMA_VERSION:
            raise HarkenError(
                f"{file}: written by a newer harken (schema {version}); upgrade harken"
            )
        if not tables:
            connection.execute("PRAGMA journal_mode = WAL")
        if version < SCHEMA_VERSION:
            connection.executescript(SCHEMA)
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA secure_delete = ON")
    except BaseException as error:
        connection.close()
        if type(error) is sqlite3.DatabaseError:
            raise HarkenError(
                f"{file}: damaged, or not a history ({error}); move it away"
            ) from error
        raise
    return connection


def run_lock(file: Path, run: str) -> Path:
    return file.with_name(f"{file.name}-run-{run}")


def hold(lock: Path) -> sqlite3.Connection:
    """Lock a file until the result is closed or the process dies, on any system."""
    connection = sqlite3.connect(
        f"{lock.absolute().as_uri()}?mode=rw", 0, uri=True, check_same_thread=False
    )
    try:
        connection.execute("PRAGMA journal_mode = MEMORY")
        connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def is_held(lock: Path) -> bool:
    try:
        with closing(hold(lock)):
            return False
    except sqlite3.OperationalError as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
