//! The Unix socket in the state directory, through which commands talk to a running gateway.
//!
//! A client sends one [`Command`] as a line of JSON, and reads lines that are each `{"Ok": …}` or
//! `{"Err": "…"}` until the gateway hangs up. Whoever may open the socket is the operator.

use std::fs::{File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::unix::OwnedWriteHalf;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::{JoinSet, spawn_blocking};

use super::service::{Error, Handle, View};
use super::watchers::Backlog;
use crate::event::Name;
use crate::federation::find;
use crate::gateway::{Explanation, SilenceScope};
use crate::profile::ProfileKey;
use crate::site::Request;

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
    Watch {
        only: Option<String>,
    },
    Explain {
        profile: ProfileKey,
        limit: usize,
    },
    Profiles {
        occupant: Option<Name>,
    },
    Request(Request),
    Sensors,
    Find(find::Request),
    Forget {
        sensor: String,
    },
    Holdings {
        occupant: Name,
    },
    Silences,
    Silence {
        scope: SilenceScope,
        end: String,
        reason: Option<String>,
    },
    EndSilence {
        scope: Option<SilenceScope>,
    },
    LogTail,
    Backup,
    FlushArchive,
    /// Older readings have been added to the archive.
    Imported,
    Occupants,
    #[cfg(feature = "portal")]
    Invite(super::portal::Inviting),
    #[cfg(feature = "portal")]
    LogOut {
        occupant: Name,
    },
    ForgetOccupant {
        occupant: Name,
    },
    TestChannels {
        occupant: Name,
    },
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

/// Opens the socket, and adds the task that serves it to `tasks`.
pub(super) fn start(state_dir: &Path, handle: Handle, tasks: &mut JoinSet<()>) {
    match listen(state_dir) {
        Ok(listener) => _ = tasks.spawn(accept(listener, handle)),
        // On a full or read-only disk the gateway still runs, because notifying matters more.
        Err(error) => tracing::error!("`eaves status` and the like will not work: {error}"),
    }
}

/// The caller holds the directory's lock, so a socket that is already there is a dead gateway's.
fn listen(state_dir: &Path) -> io::Result<UnixListener> {
    remove_socket(state_dir);
    let listener = with_address(state_dir, UnixListener::bind)?;
    std::fs::set_permissions(state_dir.join(SOCKET), Permissions::from_mode(0o660))?;
    Ok(listener)
}

pub(super) fn remove_socket(state_dir: &Path) {
    let _ = std::fs::remove_file(state_dir.join(SOCKET));
}

async fn accept(listener: UnixListener, handle: Handle) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => _ = tokio::spawn(serve(stream, handle.clone())),
            // The process is most likely out of file descriptors, so trying at once would spin.
            Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
        }
    }
}

/// The lines going back to one client.
struct Answers(BufWriter<OwnedWriteHalf>);

impl Answers {
    async fn send(&mut self, answer: impl Serialize) -> anyhow::Result<()> {
        Ok(self.0.write_all(&line_of(Ok(answer))?).await?)
    }

    /// For an answer that grows with the site: it is serialized away from the loop's thread.
    async fn send_large(&mut self, answer: impl Serialize + Send + 'static) -> anyhow::Result<()> {
        let line = spawn_blocking(move || line_of(Ok(answer))).await??;
        Ok(self.0.write_all(&line).await?)
    }

    async fn send_error(&mut self, error: String) -> anyhow::Result<()> {
        Ok(self.0.write_all(&line_of(Err::<(), _>(error))?).await?)
    }
}

fn line_of(answer: Result<impl Serialize, String>) -> serde_json::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(&answer)?;
    line.push(b'\n');
    Ok(line)
}

/// Serves one client.
async fn serve(stream: UnixStream, handle: Handle) -> anyhow::Result<()> {
    let (reader, writer) = stream.into_split();
    let mut reader = BufReader::new(reader.take(MAX_COMMAND_BYTES));
    let (mut out, mut line) = (Answers(BufWriter::new(writer)), Vec::new());
    reader.read_until(b'\n', &mut line).await?;
    let outcome = match serde_json::from_slice(&line) {
        Ok(command) => carry_out(command, &handle, &mut reader, &mut out).await,
        Err(error) => {
            out.send_error(format!("the gateway does not know this command: {error}")).await
        }
    };
    if let Err(Ok(Error::Refused(reason))) = outcome.map_err(anyhow::Error::downcast) {
        out.send_error(reason).await?;
    }
    Ok(out.0.flush().await?)
}

async fn carry_out(
    command: Command,
    handle: &Handle,
    client: &mut (impl AsyncBufReadExt + Unpin),
    out: &mut Answers,
) -> anyhow::Result<()> {
    match command {
        Command::Status => out.send_large(handle.view(|view| view.status()).await?).await,
        Command::Sensors => out.send_large(handle.view(|view| view.sensors()).await?).await,
        Command::Explain { profile, limit } => {
            out.send_large(explain(handle, profile, limit).await?).await
        }
        Command::Find(request) => out.send_large(handle.find(request).await?).await,
        Command::Profiles { occupant } => list_profiles(handle, occupant, out).await,
        Command::Request(request) => {
            handle.change(move |service| service.request(&request)).await?;
            out.send(()).await
        }
        Command::Forget { sensor } => {
            handle.change(move |service| service.forget_sensor(&sensor)).await?;
            out.send(()).await
        }
        Command::Holdings { occupant } => {
            out.send(handle.call(move |service| service.holdings(&occupant)).await?).await
        }
        Command::Silences => {
            let list = |view: &View| Vec::from_iter(view.gateway().view().silences().cloned());
            out.send(handle.view(list).await?).await
        }
        Command::Silence { scope, end, reason } => {
            let begun = handle.change(move |it| it.silence(scope, &end, reason.as_deref()));
            out.send([begun.await?]).await
        }
        Command::EndSilence { scope } => {
            out.send(handle.change(move |it| it.end_silences(scope.as_ref())).await?).await
        }
        Command::Occupants => {
            let contacts = handle.contacts().await?;
            out.send_large(Vec::from_iter(contacts.into_iter().map(|it| it.view))).await
        }
        #[cfg(feature = "portal")]
        Command::Invite(inviting) => out.send(super::portal::invite(handle, inviting).await?).await,
        #[cfg(feature = "portal")]
        Command::LogOut { occupant } => {
            out.send(handle.change(move |service| service.shut_out(&occupant)).await?).await
        }
        Command::TestChannels { occupant } => {
            let trial = handle.call(move |service| service.trial(&occupant)).await?;
            out.send(trial.run().await?).await
        }
        Command::ForgetOccupant { occupant } => {
            handle.change(move |service| service.forget_occupant(&occupant)).await?;
            out.send(()).await
        }
        Command::LogTail => {
            let journal = handle.call(|service| service.copy_journal()).await?.await?;
            out.send_large(spawn_blocking(|| journal.tail()).await?).await
        }
        Command::FlushArchive => {
            let archive = handle.view(|view| view.archive().clone()).await?;
            out.send(spawn_blocking(move || archive.flush()).await?).await
        }
        Command::Imported => out.send(handle.call(|service| service.refill_windows()).await?).await,
        Command::Backup => hold_store(handle, client, out).await,
        Command::Watch { only } => tokio::select! {
            watched = watch(handle, only, out) => watched,
            _hung_up = client.fill_buf() => Ok(()),
        },
    }
}

async fn explain(handle: &Handle, key: ProfileKey, limit: usize) -> Result<Explanation, Error> {
    let wanted = key.clone();
    let profile =
        handle.view(move |view| view.gateway().view().profile(wanted.as_str()).cloned()).await?;
    let notes = match profile {
        Some(profile) => handle.scope_notes(profile).await?,
        None => Vec::new(),
    };
    let mut explanation = handle.view(move |view| view.explain(&key, limit)).await??;
    explanation.notes.extend(notes);
    Ok(explanation)
}

/// Sends `null` once the client may copy the store's files. When it sends a line, another `null`
/// says that they have been held until then.
async fn hold_store(
    handle: &Handle,
    client: &mut (impl AsyncBufReadExt + Unpin),
    out: &mut Answers,
) -> anyhow::Result<()> {
    let _hold = handle.call(|service| service.begin_backup()).await?.await?;
    out.send(()).await?;
    out.0.flush().await?;
    client.fill_buf().await?;
    // A gateway that is stopping rewrites the files, and answers no call.
    out.send(handle.call(|_| Ok(())).await?).await
}

/// Sends each profile, then `null`.
async fn list_profiles(
    handle: &Handle,
    occupant: Option<Name>,
    out: &mut Answers,
) -> anyhow::Result<()> {
    let choose = move |view: &View| -> Vec<_> {
        match occupant {
            Some(occupant) => view.gateway().view().profiles_of(&occupant).cloned().collect(),
            None => view.gateway().view().profiles().cloned().collect(),
        }
    };
    for some in handle.view(choose).await?.chunks(PROFILES_AT_ONCE) {
        for profile in handle.describe(some.to_vec()).await? {
            out.send(profile).await?;
        }
    }
    out.send(()).await
}

/// Sends a warning if `only` names nothing yet, `null` once it is listening, then each notification.
async fn watch(handle: &Handle, only: Option<String>, out: &mut Answers) -> anyhow::Result<()> {
    let begun = handle.call(move |service| {
        let view = service.view()?;
        let warning = only.as_deref().and_then(|only| view.typo_warning(only));
        Ok((service.watch(only)?, warning))
    });
    let (watcher, warning) = begun.await?;
    if let Some(warning) = warning {
        out.send_error(warning).await?;
    }
    out.send(()).await?;
    loop {
        out.0.flush().await?;
        let Backlog { lines, missed } = watcher.next().await;
        out.0.write_all(&lines).await?;
        if missed > 0 {
            out.send_error(format!("{missed} notifications came too fast to be shown")).await?;
        }
    }
}
