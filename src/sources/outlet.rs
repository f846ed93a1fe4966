//! How the task of a wired source hands things to the gateway.

use std::io;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::Sender;

use crate::backoff::Backoff;
use crate::decode::{Cause, Received};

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
    is_connected: bool,
}

impl Presence {
    pub fn new(name: impl std::fmt::Display, outlets: Vec<Outlet>) -> Presence {
        let backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(5));
        Presence { name: name.to_string(), outlets, backoff, error: None, is_connected: false }
    }

    pub async fn connected(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.is_connected, true) {
            return Ok(());
        }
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
        self.is_connected = false;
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

/// Reports on one device that is asked for its values, and may stop answering.
pub(super) struct Liveness {
    name: String,
    outlet: Outlet,
    state: Answering,
}

#[derive(PartialEq)]
enum Answering {
    NotYet,
    Yes,
    /// One miss may be a lost packet.
    MissedOnce,
    /// With the reason last reported.
    No(String),
}

impl Liveness {
    pub fn new(name: String, outlet: Outlet) -> Liveness {
        Liveness { name, outlet, state: Answering::NotYet }
    }

    /// For when its whole line has gone.
    pub fn forget(&mut self) {
        self.state = Answering::NotYet;
    }

    pub async fn answered(&mut self) -> io::Result<()> {
        match std::mem::replace(&mut self.state, Answering::Yes) {
            Answering::Yes | Answering::MissedOnce => return Ok(()),
            Answering::No(_) => tracing::info!("{} answers again", self.name),
            Answering::NotYet => {}
        }
        self.outlet.send(Received::Connected).await
    }

    pub async fn missed(&mut self, why: &str) -> io::Result<()> {
        match &self.state {
            Answering::Yes => self.state = Answering::MissedOnce,
            Answering::No(known) if known == why => {}
            _ => {
                tracing::warn!("{} is disconnected, and will be retried: {why}", self.name);
                self.state = Answering::No(why.to_owned());
                self.outlet.send(Received::Unreachable(why.to_owned())).await?;
            }
        }
        self.outlet.send(Received::Failed(Cause::NoReply, Default::default())).await
    }
}
