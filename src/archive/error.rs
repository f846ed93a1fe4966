//! What can keep the archive from being read or written.

use rusqlite::ErrorCode;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the archive has format {0}, which takes a later release of eaves")]
    Newer(i64),
    #[error("the archive is damaged: {0}")]
    Damaged(String),
    /// The disk is full, read-only or gone, or the files are another user's.
    #[error("cannot use the archive: {0}")]
    Unavailable(String),
}

pub(super) type Result<T> = std::result::Result<T, Error>;

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Error {
        match error.sqlite_error_code() {
            // With no code, or SQLite's plain "error", a table or a value has the wrong shape.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
            | None => Error::Damaged(error.to_string()),
            Some(_) => Error::Unavailable(error.to_string()),
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Error {
        Error::Unavailable(error.to_string())
    }
}
