//! Why a call to the service had no result.

use tokio::sync::oneshot::error::RecvError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The reason is for the asker to read.
    #[error("{0}")]
    Refused(String),
    #[error("the gateway is stopping")]
    Stopped,
}

impl From<String> for Error {
    fn from(reason: String) -> Error {
        Error::Refused(reason)
    }
}

/// The loop drops a reply's sender only when it ends.
impl From<RecvError> for Error {
    fn from(_: RecvError) -> Error {
        Error::Stopped
    }
}
