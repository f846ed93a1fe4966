//! The tasks that serve wired sources.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::Sender;
use tokio::task::JoinSet;

use super::{modbus, onewire, serial};
use crate::backoff::Backoff;
use crate::decode::{Arrival, Received, Source, Transport};

/// Starts a task for each port or bus. They end when the set or the receiver is dropped.
pub fn spawn(sources: &[Source], arrivals: Sender<Arrival>) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    let mut buses = BTreeMap::<_, Vec<_>>::new();
    for (index, source) in sources.iter().filter(|source| source.is_wired()).enumerate() {
        let outlet = Outlet { source: index, arrivals: arrivals.clone() };
        match source.transport.clone() {
            Transport::Serial(device) => {
                tasks.spawn(serial::serve(device, source.format, outlet));
            }
            Transport::OneWire(bus) => {
                tasks.spawn(onewire::serve(bus, outlet));
            }
            Transport::Modbus(device) => {
                buses.entry(device.port.path.clone()).or_default().push((device, outlet))
            }
            Transport::Inbox { .. } | Transport::Mqtt(_) => {}
        }
    }
    for devices in buses.into_values() {
        tasks.spawn(modbus::serve(devices));
    }
    tasks
}

/// One source's way to the gateway.
#[derive(Clone)]
pub(super) struct Outlet {
    source: usize,
    arrivals: Sender<Arrival>,
}

impl Outlet {
    /// Waits for room; fails only when the gateway has stopped.
    pub async fn send(&self, received: Received) -> io::Result<()> {
        let sent = self.arrivals.send(Arrival { source: self.source, received }).await;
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
