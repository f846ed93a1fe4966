//! The Unix socket in the state directory, through which commands talk to a running gateway.
//!
//! A client sends one [`Command`] as a line of JSON, and reads lines that are each `{"Ok": …}` or
//! `{"Err": "…"}` until the gateway hangs up. Whoever may open the socket is the operator.

mod watch;

use std::fs::{File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::unix::OwnedWriteHalf;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::spawn_blocking;

pub(super) use watch::Watchers;

use super::{Daemon, Handle};
use crate::decode::Heard;
use crate::event::{Name, nearest};
use crate::federation::find;
use crate::gateway::{Explanation, SensorView};
use crate::profile::{Profile, ProfileKey};
use crate::site::Request;
use crate::time::Now;

const SOCKET: &str = "control.sock";
const MAX_COMMAND_BYTES: u64 = 2 << 20;
/// The longest path that a socket's address holds on every Unix.
const MAX_ADDRESS_BYTES: usize = 103;
/// How many profiles are described between two batches of input.
const PROFILES_AT_ONCE: usize = 500;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Command {
    Status,
    Watch { only: Option<String> },
    Explain { profile: ProfileKey, limit: usize },
    Profiles { occupant: Option<Name> },
    Request(Request),
    Sensors,
    Find(find::Request),
    Forget { sensor: String },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ProfileView {
    pub occupant: String,
    pub profile: String,
    /// Whether the occupant made it, rather than the operator.
    pub own: bool,
    pub scope: String,
    pub when: String,
    /// For how many sensors.
    pub raised: usize,
    pub paused_until: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SensorList {
    pub gateway: Name,
    pub sensors: Vec<SensorView>,
    pub unnamed: Vec<Heard>,
}

/// Calls `open` with a path to the socket that is short enough, however deep the directory lies.
pub fn with_address<T>(
    state_dir: &Path,
    open: impl FnOnce(PathBuf) -> io::Result<T>,
) -> io::Result<T> {
    let path = state_dir.join(SOCKET);
    if path.as_os_str().len() <= MAX_ADDRESS_BYTES {
        return open(path);
    }
    let directory = File::open(state_dir)?;
    open(format!("/proc/self/fd/{}/{SOCKET}", directory.as_raw_fd()).into())
}

/// The caller holds the directory's lock, so a socket that is there is a dead gateway's.
pub(super) fn listen(state_dir: &Path) -> io::Result<UnixListener> {
    remove_socket(state_dir);
    let listener = with_address(state_dir, UnixListener::bind)?;
    std::fs::set_permissions(state_dir.join(SOCKET), Permissions::from_mode(0o660))?;
    Ok(listener)
}

pub(super) fn remove_socket(state_dir: &Path) {
    let _ = std::fs::remove_file(state_dir.join(SOCKET));
}

pub(super) async fn serve(listener: UnixListener, handle: Handle) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => _ = tokio::spawn(converse(stream, handle.clone())),
            // Out of file descriptors, most likely.
            Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
        }
    }
}

/// The lines going back to one client.
struct Answers(BufWriter<OwnedWriteHalf>);

impl Answers {
    async fn send(&mut self, answer: Result<impl Serialize, String>) -> anyhow::Result<()> {
        Ok(self.0.write_all(&line_of(answer)?).await?)
    }

    /// For an answer that grows with the site: it is written out away from the loop's thread.
    async fn send_large(
        &mut self,
        answer: Result<impl Serialize + Send + 'static, String>,
    ) -> anyhow::Result<()> {
        let line = spawn_blocking(move || line_of(answer)).await??;
        Ok(self.0.write_all(&line).await?)
    }

    async fn refuse(&mut self, why: String) -> anyhow::Result<()> {
        self.send(Err::<(), _>(why)).await
    }
}

fn line_of(answer: Result<impl Serialize, String>) -> serde_json::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(&answer)?;
    line.push(b'\n');
    Ok(line)
}

async fn converse(stream: UnixStream, handle: Handle) -> anyhow::Result<()> {
    let (reader, writer) = stream.into_split();
    let (mut reader, mut out) =
        (BufReader::new(reader.take(MAX_COMMAND_BYTES)), Answers(BufWriter::new(writer)));
    let mut line = Vec::new();
    reader.read_until(b'\n', &mut line).await?;
    match serde_json::from_slice(&line) {
        Err(error) => {
            out.refuse(format!("the gateway does not know this command: {error}")).await?
        }
        Ok(Command::Status) => {
            out.send_large(Ok(handle.ask(|daemon, now| daemon.status(now)).await?)).await?
        }
        Ok(Command::Sensors) => {
            out.send_large(Ok(handle.ask(|daemon, now| daemon.sensor_list(now)).await?)).await?
        }
        Ok(Command::Explain { profile, limit }) => {
            let notes = handle.scope_notes_of(profile.clone()).await?;
            let mut answer =
                handle.ask(move |daemon, now| daemon.explain(now, &profile, limit)).await?;
            if let Ok(explanation) = &mut answer {
                explanation.notes.extend(notes);
            }
            out.send_large(answer).await?;
        }
        Ok(Command::Find(request)) => out.send_large(handle.find(request).await?).await?,
        Ok(Command::Profiles { occupant }) => list_profiles(&handle, occupant, &mut out).await?,
        Ok(Command::Request(request)) => {
            out.send(handle.change(move |daemon, now| daemon.site.request(now, &request)).await?)
                .await?;
        }
        Ok(Command::Forget { sensor }) => {
            out.send(
                handle.change(move |daemon, now| daemon.site.forget_sensor(now, &sensor)).await?,
            )
            .await?;
        }
        Ok(Command::Watch { only }) => tokio::select! {
            watched = watch::serve(&handle, only, &mut out) => watched?,
            _ = reader.fill_buf() => (),
        },
    }
    Ok(out.0.flush().await?)
}

/// Sends each profile, then `null`.
async fn list_profiles(
    handle: &Handle,
    occupant: Option<Name>,
    out: &mut Answers,
) -> anyhow::Result<()> {
    let choose = move |daemon: &mut Daemon, _| -> Vec<Arc<Profile>> {
        match occupant {
            Some(occupant) => daemon.site.gateway().profiles_of(&occupant).cloned().collect(),
            None => daemon.site.gateway().profiles().cloned().collect(),
        }
    };
    for some in handle.ask(choose).await?.chunks(PROFILES_AT_ONCE).map(<[_]>::to_vec) {
        let describe = move |daemon: &mut Daemon, now| -> Vec<_> {
            some.iter().map(|profile| daemon.profile_view(now, profile)).collect()
        };
        for view in handle.ask(describe).await? {
            out.send(Ok(view)).await?;
        }
    }
    out.send(Ok(())).await
}

impl Daemon {
    pub fn explain(&self, now: Now, key: &ProfileKey, limit: usize) -> Result<Explanation, String> {
        let explanation = self.site.gateway().explain(now, key.as_str(), limit);
        explanation.ok_or_else(|| self.no_such_profile(key))
    }

    fn no_such_profile(&self, key: &ProfileKey) -> String {
        let siblings = self.site.gateway().profiles_of(key.occupant());
        match nearest(key.id(), siblings.map(|profile| profile.key.id())) {
            Some(near) => {
                format!("there is no profile {key}; did you mean {}/{near}?", key.occupant())
            }
            None => format!("there is no profile {key}; `eaves profile list` shows them"),
        }
    }

    pub fn profile_view(&self, now: Now, profile: &Profile) -> ProfileView {
        let (raised, paused_until) = self.site.gateway().standing_of(now, profile.key.as_str());
        ProfileView {
            occupant: profile.key.occupant().to_owned(),
            profile: profile.key.id().to_owned(),
            own: self.site.own_text(profile.key.as_str()).is_some(),
            scope: profile.area.to_string(),
            when: profile.when.to_string(),
            raised,
            paused_until,
        }
    }

    pub fn sensor_list(&self, now: Now) -> SensorList {
        let mut sensors: Vec<_> = self.site.gateway().sensors(now).collect();
        sensors.sort_by(|a, b| {
            (&a.gateway, &a.zone, &a.sensor).cmp(&(&b.gateway, &b.zone, &b.sensor))
        });
        SensorList {
            gateway: self.site.config().gateway.id.clone(),
            sensors,
            unnamed: self.site.intake().report(now).unnamed,
        }
    }
}
