//! The thread on which channels send, which keeps TLS handshakes off the loop.

use std::io;
use std::task::{Context, Poll, ready};

use tokio::runtime;
use tokio::sync::oneshot;
use tokio::task::{AbortHandle, Id, JoinSet};

use super::channel::Sending;
use super::draft::LaneId;
use super::retry::Failure;

/// Threads that look up host names, each of which blocks while the network is down.
const RESOLVERS: usize = 8;

/// The thread starts with the first message, and ends when this is dropped.
#[derive(Default)]
pub struct SendingThread {
    running: Option<Running>,
    tasks: JoinSet<(LaneId, Result<String, Failure>)>,
}

/// A thread with a runtime, which ends when this is dropped.
pub struct Running {
    pub runtime: runtime::Handle,
    _stop: oneshot::Sender<()>,
}

/// How an attempt has ended.
pub struct Sent {
    pub lane: LaneId,
    pub task: Id,
    pub outcome: Result<String, Failure>,
}

impl SendingThread {
    pub fn spawn(&mut self, lane: LaneId, sending: Sending) -> io::Result<AbortHandle> {
        let running = self.running.take().map_or_else(Running::start, Ok)?;
        let runtime = &self.running.insert(running).runtime;
        Ok(self.tasks.spawn_on(async move { (lane, sending.await) }, runtime))
    }

    pub fn poll(&mut self, cx: &mut Context) -> Poll<Sent> {
        loop {
            match ready!(self.tasks.poll_join_next_with_id(cx)) {
                Some(Ok((task, (lane, outcome)))) => return Sent { lane, task, outcome }.into(),
                Some(Err(_aborted)) => {}
                None => return Poll::Pending,
            }
        }
    }
}

impl Running {
    pub fn start() -> io::Result<Running> {
        let mut builder = runtime::Builder::new_current_thread();
        let (_stop, stopped) = oneshot::channel::<()>();
        let (hand_over, handed) = std::sync::mpsc::channel();
        // The runtime is built on its thread, because it must not be dropped on the loop's.
        std::thread::Builder::new().name("channels".to_owned()).spawn(move || {
            match builder.enable_all().max_blocking_threads(RESOLVERS).build() {
                Ok(runtime) => {
                    _ = hand_over.send(Ok(runtime.handle().clone()));
                    _ = runtime.block_on(stopped);
                    runtime.shutdown_background();
                }
                Err(error) => _ = hand_over.send(Err(error)),
            }
        })?;
        Ok(Running { runtime: handed.recv().map_err(io::Error::other)??, _stop })
    }
}
