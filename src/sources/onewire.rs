//! Temperature probes through the Linux 1-Wire driver. Each read blocks for a conversion, so it
//! runs off the gateway's thread.

use std::convert::Infallible;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until};

use super::fields;
use super::outlet::{Outlet, Presence};
use crate::board::is_thermometer;
use crate::decode::{Cause, Received};
use crate::table::Table;
use crate::time::Span;

/// The temperature probes that Linux lists in a directory.
#[derive(Clone, Debug, PartialEq)]
pub struct OneWire {
    pub directory: PathBuf,
    pub(super) poll: Span,
}

pub(super) fn read(table: &mut Table) -> OneWire {
    let directory = table.path("onewire").unwrap_or("/sys/bus/w1/devices".into());
    let poll = fields::poll(table).unwrap_or(Span::seconds(30));
    OneWire { directory, poll }
}

pub(super) async fn serve(bus: OneWire, outlet: Outlet) {
    let mut presence = Presence::new(bus.directory.display(), vec![outlet.clone()]);
    loop {
        let Err(error) = poll(&bus, &outlet, &mut presence).await;
        let error = match error.kind() {
            io::ErrorKind::NotFound => {
                io::Error::other("there is no such directory; is 1-Wire enabled?")
            }
            _ => error,
        };
        if presence.failed(&error).await.is_err() {
            return;
        }
    }
}

async fn poll(bus: &OneWire, outlet: &Outlet, presence: &mut Presence) -> io::Result<Infallible> {
    loop {
        let (started, directory) = (Instant::now(), bus.directory.clone());
        let probes = spawn_blocking(move || probes(&directory)).await??;
        presence.connected().await?;
        let is_only = probes.len() == 1;
        for id in probes {
            let file = bus.directory.join(&id).join("w1_slave");
            let received = match spawn_blocking(move || read_probe(&file)).await? {
                Ok(file) => Received::Probe { id, file: file.into(), is_only },
                Err(error) => Received::Failed(Cause::NoReply, format!("{id}: {error}").into()),
            };
            outlet.send(received).await?;
        }
        sleep_until(started + bus.poll.to_std()).await;
    }
}

/// Listed anew each time, since probes come and go.
fn probes(directory: &Path) -> io::Result<Vec<String>> {
    let names =
        directory.read_dir()?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let mut ids: Vec<_> = names.filter(|id| is_thermometer(id)).collect();
    ids.sort();
    Ok(ids)
}

fn read_probe(file: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(256);
    std::fs::File::open(file)?.take(256).read_to_end(&mut bytes)?;
    Ok(bytes)
}
