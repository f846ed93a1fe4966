//! The SQLite file: a journal to which each commit is appended, and the tables it is folded into.

use std::path::Path;
use std::time::Duration;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Row, params};
use xxhash_rust::xxh3::xxh3_64;

use super::batch::{Batch, Operation, Queued};
use super::format1::Conversion;
use super::journal::{Journal, Piece, PieceId};
use super::message::{Entry, Rank};

pub const FILE_NAME: &str = "state.db";
/// The database, and its write-ahead log.
pub const FILE_NAMES: [&str; 2] = [FILE_NAME, "state.db-wal"];
/// The stored format that this release writes.
pub const VERSION: i64 = 3;

/// rusqlite would wait five seconds for another program's lock, and notifications with it.
const LOCK_PATIENCE: Duration = Duration::from_millis(50);
/// Each commit writes a page or more, and most commits are far smaller than SQLite's usual 4 KiB.
const PAGE_BYTES: u32 = 1024;
const CHECKPOINT_PAGES: u32 = (4 << 20) / PAGE_BYTES;
/// The smallest page that SQLite has.
const MIN_FILE_BYTES: u64 = 512;

const SCHEMA: &str = "
    CREATE TABLE records (shelf TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (shelf, key))
        WITHOUT ROWID;
    CREATE TABLE journal (id INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, batch BLOB NOT NULL);";
const OUTBOX_SCHEMA: &str = "
    CREATE TABLE outbox (number INTEGER PRIMARY KEY, queue TEXT NOT NULL, owner TEXT NOT NULL,
        topic TEXT NOT NULL, payload BLOB NOT NULL, retain INTEGER NOT NULL, rank INTEGER NOT NULL);";

pub(super) struct Database(Connection);

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("it has format {0}, and this release knows only up to {VERSION}")]
    Newer(i64),
    #[error("{0}")]
    Damaged(String),
    /// The disk is full, read-only or gone.
    #[error("{0}")]
    Unavailable(String),
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Fault {
        match error.sqlite_error_code() {
            // With no code, or SQLite's plain "error", a table or a value has the wrong shape.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
            | None => Fault::Damaged(error.to_string()),
            Some(ErrorCode::DatabaseBusy) => {
                Fault::Unavailable("another program, such as sqlite3, has it open".to_owned())
            }
            Some(_) => Fault::Unavailable(error.to_string()),
        }
    }
}

impl Database {
    pub fn open(path: &Path) -> Result<Database, Fault> {
        refuse_emptied(path)?;
        let database = Database::connect(path, OpenFlags::default())?;
        database.0.execute_batch(&format!(
            "PRAGMA page_size = {PAGE_BYTES}; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
             PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 8388608;",
        ))?;
        database.allow_checkpoints(true)?;
        match database.version()? {
            0 => database.0.execute_batch(&format!(
                "BEGIN; {SCHEMA} {OUTBOX_SCHEMA} PRAGMA user_version = {VERSION}; COMMIT;"
            ))?,
            1..VERSION => database.upgrade()?,
            _ => {}
        }
        Ok(database)
    }

    /// Turns an earlier format into the present one, all or nothing.
    fn upgrade(&self) -> Result<(), Fault> {
        self.check()?;
        let transaction = self.0.unchecked_transaction()?;
        if self.version()? == 1 {
            let mut converted = Journal::default();
            self.read_format1(&mut converted)?;
            transaction.execute_batch(&format!("DROP TABLE outbox; {OUTBOX_SCHEMA}"))?;
            replace_journal(&transaction, &converted)?;
        }
        transaction.pragma_update(None, "user_version", VERSION)?;
        transaction.commit()?;
        // Large pages only wear the card more, so it is no fault if the disk lacks room for this.
        let repage =
            format!("PRAGMA journal_mode = DELETE; PRAGMA page_size = {PAGE_BYTES}; VACUUM");
        self.0.execute_batch(&repage).ok();
        Ok(self.0.execute_batch("PRAGMA journal_mode = WAL")?)
    }

    /// Opens a file that cannot or must not be changed.
    pub fn open_to_read(path: &Path) -> Result<Database, Fault> {
        refuse_emptied(path)?;
        // Without locks, since a descriptor that is only for reading cannot take the exclusive one.
        let address = std::path::absolute(path).ok().and_then(|p| url::Url::from_file_path(p).ok());
        let mut address = address.ok_or(Fault::Unavailable("it has no absolute path".into()))?;
        let has_log = super::wal::path_of(path).exists();
        address.set_query(Some(if has_log { "vfs=unix-none" } else { "immutable=1" }));
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        Database::connect(Path::new(address.as_str()), flags)
    }

    fn connect(path: &Path, flags: OpenFlags) -> Result<Database, Fault> {
        let database = Database(Connection::open_with_flags(path, flags)?);
        database.0.busy_timeout(LOCK_PATIENCE)?;
        // Closing must leave a damaged file as it was found.
        database
            .0
            .set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        // Exclusive locking needs no shared memory, which a full disk would turn into a SIGBUS.
        database.0.execute_batch("PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = -512;")?;
        match database.version()? {
            newer if newer > VERSION => Err(Fault::Newer(newer)),
            _ => Ok(database),
        }
    }

    fn version(&self) -> rusqlite::Result<i64> {
        self.0.pragma_query_value(None, "user_version", |row| row.get(0))
    }

    pub fn check(&self) -> Result<(), Fault> {
        let verdict: String = self.0.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        if verdict == "ok" { Ok(()) } else { Err(Fault::Damaged(verdict.replace('\n', " "))) }
    }

    /// Hands `found` the tables' rows, and adds the journal to `journal`. A fault in one table
    /// does not stop the reading of the others.
    pub fn read(
        &self,
        journal: &mut Journal,
        mut found: impl FnMut(Operation),
    ) -> Result<(), Fault> {
        let records = self.each_row("SELECT shelf, key, value FROM records", |row| {
            found(Operation::Set {
                shelf: text(row, 0)?,
                key: text(row, 1)?,
                value: Some(bytes(row, 2)?),
            });
            Ok(())
        });
        if self.version()? == 1 {
            return self.read_format1(journal).and(Ok(records?));
        }
        let outbox = self.each_row("SELECT * FROM outbox ORDER BY number", |row| {
            queued(row).map(|queued| found(Operation::Enqueue(queued)))
        });
        self.read_journal(|piece| journal.restore(piece)).and(Ok(records.and(outbox)?))
    }

    /// Adds the outbox, the journal and the renamed records of format 1 to `converted`.
    fn read_format1(&self, converted: &mut Journal) -> Result<(), Fault> {
        let (mut conversion, mut journal) = (Conversion::default(), Batch::default());
        let records = self.each_row("SELECT shelf, key, value FROM records", |row| {
            conversion.record(text(row, 0)?, text(row, 1)?, bytes(row, 2)?);
            Ok(())
        });
        let outbox = self.each_row("SELECT * FROM outbox ORDER BY number", |row| {
            let (lane, topic, payload) = (text(row, 1)?, text(row, 2)?, bytes(row, 3)?);
            conversion.enqueue(number(row)?, lane, topic, payload, row.get(4)?);
            Ok(())
        });
        let commits = self.read_journal(|piece| journal.0.extend(piece.unpack().0));
        conversion.replay(&journal.0);
        _ = converted.add(&conversion.finish());
        commits.and(Ok(records.and(outbox)?))
    }

    pub fn read_journal(&self, mut found: impl FnMut(Piece)) -> Result<(), Fault> {
        let mut checksums = Ok(());
        let commits = self.each_row("SELECT id, checksum, batch FROM journal ORDER BY id", |row| {
            let (id, packed) = (PieceId(row.get(0)?), bytes(row, 2)?);
            match checksum(packed) == row.get::<_, i64>(1)? {
                true => found(Piece { id, packed: packed.into() }),
                false => checksums = Err(Fault::Damaged("a commit fails its checksum".to_owned())),
            }
            Ok(())
        });
        checksums.and(Ok(commits?))
    }

    /// Adds to `found` those of these messages that the outbox table holds.
    pub fn fetch(&self, numbers: &[u64], found: &mut Vec<Entry>) -> Result<(), Fault> {
        let mut select = self.0.prepare_cached("SELECT * FROM outbox WHERE number = ?")?;
        for number in numbers {
            let entry = select.query_row([number.cast_signed()], |row| Ok(queued(row)?.entry()));
            found.extend(entry.optional()?);
        }
        Ok(())
    }

    fn each_row(
        &self,
        sql: &str,
        mut visit: impl FnMut(&Row) -> rusqlite::Result<()>,
    ) -> rusqlite::Result<()> {
        self.0.prepare(sql)?.query_map([], |row| visit(row))?.collect()
    }

    /// Adds the pieces of one commit to the journal, all or none.
    pub fn append<'a>(&mut self, pieces: impl Iterator<Item = &'a Piece>) -> Result<(), Fault> {
        self.transact(|transaction| insert_pieces(transaction, pieces))
    }

    pub fn replace_journal(&mut self, journal: &Journal) -> Result<(), Fault> {
        self.transact(|transaction| replace_journal(transaction, journal))
    }

    /// Applies operations to the tables and deletes any pieces that they came from, all or nothing.
    pub fn fold(
        &mut self,
        operations: &[Operation],
        through: Option<PieceId>,
    ) -> Result<(), Fault> {
        self.transact(|transaction| {
            if let Some(PieceId(through)) = through {
                transaction
                    .prepare_cached("DELETE FROM journal WHERE id <= ?")?
                    .execute([through])?;
            }
            apply(transaction, operations)
        })
    }

    fn transact(
        &mut self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<()>,
    ) -> Result<(), Fault> {
        let transaction = self.0.transaction()?;
        work(&transaction)?;
        Ok(transaction.commit()?)
    }

    /// While checkpoints are off, the file stays as it is, and its log is only added to.
    pub fn allow_checkpoints(&self, are_allowed: bool) -> Result<(), Fault> {
        let pages = if are_allowed { CHECKPOINT_PAGES } else { 0 };
        Ok(self.0.pragma_update(None, "wal_autocheckpoint", pages)?)
    }

    /// Moves the write-ahead log into the file and gives its space back.
    pub fn checkpoint(&self) -> Result<(), Fault> {
        Ok(self.0.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
    }
}

/// SQLite takes an empty file for a new one, and deletes the log beside it. It makes a log only
/// once the file has a page, so an empty file with a log is one that has lost its contents.
fn refuse_emptied(path: &Path) -> Result<(), Fault> {
    let is_empty = path.metadata().is_ok_and(|file| file.len() < MIN_FILE_BYTES);
    match is_empty && super::wal::path_of(path).exists() {
        true => Err(Fault::Damaged("it has been emptied".to_owned())),
        false => Ok(()),
    }
}

fn insert_pieces<'a>(
    connection: &Connection,
    mut pieces: impl Iterator<Item = &'a Piece>,
) -> rusqlite::Result<()> {
    let mut insert = connection.prepare_cached("INSERT INTO journal VALUES (?, ?, ?)")?;
    pieces.try_for_each(|Piece { id, packed }| {
        insert.execute(params![id.0, checksum(packed), &packed[..]]).map(drop)
    })
}

fn replace_journal(connection: &Connection, journal: &Journal) -> rusqlite::Result<()> {
    connection.execute("DELETE FROM journal", [])?;
    insert_pieces(connection, journal.pieces())
}

fn apply(connection: &Connection, operations: &[Operation]) -> rusqlite::Result<()> {
    let mut put = connection.prepare_cached("REPLACE INTO records VALUES (?, ?, ?)")?;
    let mut delete =
        connection.prepare_cached("DELETE FROM records WHERE shelf = ? AND key = ?")?;
    let mut enqueue =
        connection.prepare_cached("REPLACE INTO outbox VALUES (?, ?, ?, ?, ?, ?, ?)")?;
    let mut remove = connection.prepare_cached("DELETE FROM outbox WHERE number = ?")?;
    for operation in operations {
        match *operation {
            Operation::Set { shelf, key, value: Some(json) } => {
                put.execute(params![shelf, key, ValueRef::Text(json)])
            }
            Operation::Set { shelf, key, value: None } => delete.execute([shelf, key]),
            Operation::Enqueue(Queued { number, queue, owner, topic, payload, retain, rank }) => {
                let (number, rank) = (number.cast_signed(), rank as u8);
                enqueue.execute(params![number, queue, owner, topic, payload, retain, rank])
            }
            Operation::Remove(number) => remove.execute([number.cast_signed()]),
            Operation::Log { .. } => continue,
        }?;
    }
    Ok(())
}

fn queued<'a>(row: &'a Row) -> rusqlite::Result<Queued<'a>> {
    Ok(Queued {
        number: number(row)?,
        queue: text(row, 1)?,
        owner: text(row, 2)?,
        topic: text(row, 3)?,
        payload: bytes(row, 4)?,
        retain: row.get(5)?,
        rank: Rank::from_stored(row.get(6)?),
    })
}

fn number(row: &Row) -> rusqlite::Result<u64> {
    row.get(0).map(i64::cast_unsigned)
}

fn checksum(batch: &[u8]) -> i64 {
    xxh3_64(batch).cast_signed()
}

fn text<'a>(row: &'a Row, column: usize) -> rusqlite::Result<&'a str> {
    Ok(row.get_ref(column)?.as_str()?)
}

fn bytes<'a>(row: &'a Row, column: usize) -> rusqlite::Result<&'a [u8]> {
    Ok(row.get_ref(column)?.as_bytes()?)
}
