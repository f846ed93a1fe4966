//! The SQLite file, which holds each place's readings in compressed pieces.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, params};

use super::codec;
use super::error::{Error, Result};
use super::form::{Arrival, Place, Reported};
use super::rows::Rows;
use crate::event::{Name, Zone};

/// The format of the database and of the journal beside it.
const VERSION: i64 = 1;
/// The gateway and an import take turns to write, each for seconds at most.
const LOCK_PATIENCE: Duration = Duration::from_secs(30);

// Small pages waste less room beside each piece. What is searched stands apart from the pieces'
// bytes, with the few pieces that still grow side by side, so that a fold changes few pages.
const SCHEMA: &str = "
    PRAGMA page_size = 1024; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS places (id INTEGER PRIMARY KEY, sensor TEXT, zone TEXT, attributes TEXT, UNIQUE (sensor, zone));
    CREATE TABLE IF NOT EXISTS pieces (full INT, place INT, last INT, id INT, first INT, rows INT, cells INT, first_arrival INT, last_arrival INT, first_presence INT, PRIMARY KEY (full, place, last, id)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS blocks (id INTEGER PRIMARY KEY, bytes BLOB);
    CREATE TABLE IF NOT EXISTS progress AS SELECT 0 AS folded, NULL AS expired;";

/// Where the archive of a state directory has its database.
pub fn database_path(state_dir: &Path) -> PathBuf {
    state_dir.join("archive/readings.db")
}

pub(super) struct Database(Connection);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct PlaceId(pub i64);

/// What is known of some rows of one place without reading them. They are in order of time.
#[derive(Clone, Copy, Debug)]
pub(super) struct Piece {
    pub id: i64,
    pub place: PlaceId,
    /// Whether it is large enough to be left as it is.
    pub is_full: bool,
    pub first: i64,
    pub last: i64,
    pub rows: u32,
    pub cells: u32,
    pub first_arrival: Option<Arrival>,
}

impl Database {
    /// `None` if nothing has been archived yet.
    pub fn open(path: &Path) -> Result<Option<Database>> {
        if !path.try_exists()? {
            return Ok(None);
        }
        let database = Database::connect(path, OpenFlags::empty())?;
        Ok((database.version()? > 0).then_some(database))
    }

    pub fn open_or_create(path: &Path) -> Result<Database> {
        let directory = path.parent().unwrap_or(path);
        std::fs::DirBuilder::new().recursive(true).mode(0o750).create(directory)?;
        let database = Database::connect(path, OpenFlags::SQLITE_OPEN_CREATE)?;
        if database.version()? == 0 {
            database
                .0
                .execute_batch(&format!("{SCHEMA} PRAGMA user_version = {VERSION}; COMMIT"))?;
        }
        database.0.execute_batch("PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST")?;
        Ok(database)
    }

    fn connect(path: &Path, flags: OpenFlags) -> Result<Database> {
        // A reader that may write clears away SQLite's own files when it is the last to leave.
        let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags)?;
        connection.busy_timeout(LOCK_PATIENCE)?;
        connection.execute_batch("PRAGMA cache_size = -512")?;
        Ok(Database(connection))
    }

    fn version(&self) -> Result<i64> {
        match self.0.pragma_query_value(None, "user_version", |row| row.get(0))? {
            newer if newer > VERSION => Err(Error::Newer(newer)),
            version => Ok(version),
        }
    }

    /// From here on this connection sees no changes.
    pub fn freeze(&self) -> Result<()> {
        self.0.execute_batch("BEGIN")?;
        self.folded().map(drop)
    }

    /// Makes all of these changes or none.
    pub fn change<T>(&self, changes: impl FnOnce() -> Result<T>) -> Result<T> {
        let immediate = rusqlite::TransactionBehavior::Immediate;
        let transaction = rusqlite::Transaction::new_unchecked(&self.0, immediate)?;
        let outcome = changes()?;
        transaction.commit()?;
        Ok(outcome)
    }

    fn execute(&self, sql: &str, params: impl Params) -> Result<()> {
        Ok(self.0.prepare_cached(sql)?.execute(params).map(drop)?)
    }

    fn value<T: rusqlite::types::FromSql>(
        &self,
        sql: &str,
        params: impl Params,
    ) -> Result<Option<T>> {
        let value = self.0.prepare_cached(sql)?.query_row(params, |row| row.get(0));
        Ok(value.optional()?.flatten())
    }

    /// All readings that had arrived by then are in pieces, whatever the journal still holds.
    pub fn folded(&self) -> Result<Arrival> {
        Ok(self.value("SELECT folded FROM progress", [])?.map_or(Arrival::START, Arrival))
    }

    pub fn set_folded(&self, arrival: Arrival) -> Result<()> {
        self.execute("UPDATE progress SET folded = ?", [arrival.0])
    }

    /// When old readings were last removed, by the wall clock.
    pub fn expired(&self) -> Result<Option<i64>> {
        self.value("SELECT expired FROM progress", [])
    }

    pub fn set_expired(&self, time: i64) -> Result<()> {
        self.execute("UPDATE progress SET expired = ?", [time])
    }

    /// The places of one sensor, or of all.
    pub fn places(&self, sensor: Option<&str>) -> Result<Vec<(PlaceId, Place)>> {
        let mut select = self.0.prepare_cached(match sensor {
            Some(_) => "SELECT id, sensor, zone FROM places WHERE sensor = ?",
            None => "SELECT id, sensor, zone FROM places",
        })?;
        let rows = select.query_map(rusqlite::params_from_iter(sensor), |row| {
            let (id, zone) = (PlaceId(row.get(0)?), Zone::new(row.get_ref(2)?.as_str()?).ok());
            Ok((id, Place { sensor: Name::lossy(row.get_ref(1)?.as_str()?), zone }))
        })?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }

    /// Adds the place if it is new.
    pub fn place_id(&self, place: &Place) -> Result<PlaceId> {
        let key = [place.sensor.as_str(), place.zone.as_deref().unwrap_or_default()];
        if let Some(id) = self.value("SELECT id FROM places WHERE sensor = ? AND zone = ?", key)? {
            return Ok(PlaceId(id));
        }
        self.execute("INSERT INTO places VALUES (NULL, ?, ?, '[]')", key)?;
        Ok(PlaceId(self.0.last_insert_rowid()))
    }

    /// The journal refers to places too, so it must be empty.
    pub fn remove_empty_places(&self) -> Result<()> {
        let pieces = "SELECT 1 FROM pieces WHERE full IN (0, 1) AND place = places.id";
        self.execute(&format!("DELETE FROM places WHERE NOT EXISTS ({pieces})"), [])
    }

    pub fn reported(&self, place: PlaceId) -> Result<Vec<Reported>> {
        let json = self.value::<String>("SELECT attributes FROM places WHERE id = ?", [place.0])?;
        Ok(json.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default())
    }

    pub fn set_reported(&self, place: PlaceId, reported: &[Reported]) -> Result<()> {
        let json = serde_json::to_string(reported).unwrap_or_default();
        self.execute("UPDATE places SET attributes = ? WHERE id = ?", params![json, place.0])
    }

    /// The pieces that meet a condition in SQL.
    pub fn pieces(&self, condition: &str, params: impl Params) -> Result<Vec<Piece>> {
        let columns = "id, place, full, first, last, rows, cells, first_arrival";
        let mut select =
            self.0.prepare_cached(&format!("SELECT {columns} FROM pieces WHERE {condition}"))?;
        let pieces = select.query_map(params, |row| {
            Ok(Piece {
                id: row.get(0)?,
                place: PlaceId(row.get(1)?),
                is_full: row.get(2)?,
                first: row.get(3)?,
                last: row.get(4)?,
                rows: row.get(5)?,
                cells: row.get(6)?,
                first_arrival: row.get::<_, Option<i64>>(7)?.map(Arrival),
            })
        })?;
        Ok(pieces.collect::<rusqlite::Result<_>>()?)
    }

    /// The pieces of a place that reach into the time from `first` to `last`.
    pub fn pieces_within(&self, place: PlaceId, first: i64, last: i64) -> Result<Vec<Piece>> {
        let condition = "full IN (0, 1) AND place = ? AND last >= ? AND first <= ?";
        self.pieces(condition, [place.0, first, last])
    }

    /// `None` if the piece is damaged.
    pub fn load(&self, piece: &Piece) -> Result<Option<Rows>> {
        match self.value::<Vec<u8>>("SELECT bytes FROM blocks WHERE id = ?", [piece.id]) {
            Err(Error::Damaged(_)) => Ok(None),
            bytes => Ok(bytes?.and_then(|bytes| codec::decode(&bytes)).map(|(rows, ())| rows)),
        }
    }

    /// Adds rows, which are in order of time, as one piece.
    pub fn insert(&self, place: PlaceId, rows: &Rows, is_full: bool) -> Result<()> {
        let (Some(first), Some(last)) = (rows.times.first(), rows.times.last()) else {
            return Ok(());
        };
        self.execute("INSERT INTO blocks VALUES (NULL, ?)", [codec::encode(rows, ())])?;
        let arrivals = || rows.iter().filter_map(|row| Some(row.arrival()?.0));
        let (id, count, cells) =
            (self.0.last_insert_rowid(), rows.len() as i64, rows.cells() as i64);
        let (earliest, latest, presence) =
            (arrivals().min(), arrivals().max(), rows.first_presence());
        self.execute(
            "INSERT INTO pieces VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![is_full, place.0, last, id, first, count, cells, earliest, latest, presence],
        )
    }

    pub fn remove(&self, piece: &Piece) -> Result<()> {
        self.execute("DELETE FROM blocks WHERE id = ?", [piece.id])?;
        self.unlist(piece)
    }

    /// Forgets a piece without touching its bytes, which SQLite may be unable to free.
    pub fn unlist(&self, piece: &Piece) -> Result<()> {
        self.execute(
            "DELETE FROM pieces WHERE full = ? AND place = ? AND last = ? AND id = ?",
            params![piece.is_full, piece.place.0, piece.last, piece.id],
        )
    }

    fn bytes_of(&self, pages: &str) -> Result<u64> {
        let pragma = |name| self.0.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
        Ok(u64::from(pragma(pages)?) * u64::from(pragma("page_size")?))
    }

    pub fn file_bytes(&self) -> Result<u64> {
        self.bytes_of("page_count")
    }

    pub fn used_bytes(&self) -> Result<u64> {
        Ok(self.file_bytes()?.saturating_sub(self.bytes_of("freelist_count")?))
    }

    /// Gives the room of removed pieces back to the disk, which otherwise waits for new ones.
    pub fn shrink(&self) -> Result<()> {
        // In steps, because SQLite first writes the pages that it moves to its log.
        for _ in 0..self.bytes_of("freelist_count")?.div_ceil(512 << 10) {
            self.0
                .prepare("PRAGMA incremental_vacuum(512)")?
                .query([])?
                .mapped(|_| Ok(()))
                .collect::<rusqlite::Result<()>>()?;
            self.checkpoint()?;
        }
        Ok(())
    }

    /// Empties SQLite's log into the file, unless a reader still needs it.
    pub fn checkpoint(&self) -> Result<()> {
        self.0.busy_timeout(Duration::ZERO)?;
        let done = self.0.execute_batch("PRAGMA wal_checkpoint(TRUNCATE); PRAGMA shrink_memory");
        self.0.busy_timeout(LOCK_PATIENCE)?;
        Ok(done?)
    }

    /// Writes a consistent copy, which must not exist yet or be empty.
    pub fn copy_to(&self, path: &Path) -> Result<()> {
        use std::os::unix::ffi::OsStrExt;
        self.execute(
            "VACUUM INTO ?",
            [rusqlite::types::ValueRef::Text(path.as_os_str().as_bytes())],
        )
    }
}
