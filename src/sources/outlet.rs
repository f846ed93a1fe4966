//! How the task of a wired source hands things to the gateway.

use std::io;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::Sender;

use crate::backoff::Backoff;
use crate::decode::Received;

/// Stands for one running device, and is never used again after it has been stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct OutletId(pub u64);

/// One source's channel to the gateway.
#[derive(Clone)]
pub(super) struct Outlet {
    id: OutletId,
    sender: Sender<(OutletId, Received)>,
}

impl Outlet {
    pub fn new(id: OutletId, sender: Sender<(OutletId, Received)>) -> Outlet {
        Outlet { id, sender }
    }

    /// Waits for room in the channel. It fails only when the gateway has stopped.
    pub async fn send(&self, received: Received) -> io::Result<()> {
        let sent = self.sender.send((self.id, received)).await;
        sent.map_err(|_| io::Error::other("the gateway has stopped"))
    }
}

/// Reports on a port that comes and goes, and spaces out the attempts to open it.
pub(super) struct Presence {
    name: String,
    outlets: Vec<Outlet>,
    backoff: Backoff,
    /// The error last reported, while there is one.
    error: Option<String>,
}

impl Presence {
    pub fn new(path: &std::path::Path, outlets: Vec<Outlet>) -> Presence {
        let backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(5));
        Presence { name: path.display().to_string(), outlets, backoff, error: None }
    }

    pub async fn connected(&mut self) -> io::Result<()> {
        tracing::info!("reading {}", self.name);
        self.error = None;
        self.tell(Received::Connected).await
    }

    /// Reports the failure unless it is the same as before, and waits until the next attempt.
    pub async fn failed(&mut self, error: &io::Error) -> io::Result<()> {
        let error = match error.kind() {
            io::ErrorKind::PermissionDenied => {
                format!("{error}; the user needs the port's group, usually `dialout`")
            }
            _ => error.to_string(),
        };
        if self.error.as_ref() != Some(&error) {
            self.tell(Received::Disconnected(error.clone())).await?;
            tracing::warn!("{} is disconnected, and will be retried: {error}", self.name);
            self.error = Some(error);
        }
        tokio::time::sleep(self.backoff.failed(Instant::now())).await;
        Ok(())
    }

    async fn tell(&self, received: Received) -> io::Result<()> {
        for outlet in &self.outlets {
            outlet.send(received.clone()).await?;
        }
        Ok(())
    }
}
