//! The occupants' clients, all on one thread.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use rumqttc::{Connect, ConnectReturnCode, Packet, PubAck};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::timeout;

use crate::support::{Peer, encoded};

/// How long a client waits for an answer to its login before it dials again.
const LOGIN_PATIENCE: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(300);

pub struct Phones {
    runtime: Handle,
    listening: Vec<JoinHandle<()>>,
    /// The time at which each notification arrived.
    arrivals: (mpsc::Sender<Instant>, mpsc::Receiver<Instant>),
    _stop: oneshot::Sender<()>,
}

impl Phones {
    pub fn new() -> Phones {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        std::thread::spawn(move || runtime.block_on(stopped));
        Phones { runtime: handle, listening: Vec::new(), arrivals: mpsc::channel(), _stop: stop }
    }

    /// From now on, takes and acknowledges all that the client is sent.
    pub fn listen(&mut self, Peer { stream, mut unread, .. }: Peer) {
        let arrivals = self.arrivals.0.clone();
        stream.set_nonblocking(true).unwrap();
        self.listening.push(self.runtime.spawn(async move {
            let mut stream = TcpStream::from_std(stream).unwrap();
            loop {
                let mut acks = BytesMut::new();
                while let Ok(Packet::Publish(message)) = Packet::read(&mut unread, usize::MAX) {
                    if message.topic.starts_with("eaves/notify/") {
                        arrivals.send(Instant::now()).ok();
                    }
                    PubAck::new(message.pkid).write(&mut acks).unwrap();
                }
                unread.reserve(4096);
                if stream.write_all(&acks).await.is_err()
                    || !stream.read_buf(&mut unread).await.is_ok_and(|length| length > 0)
                {
                    return;
                }
            }
        }));
    }

    /// Disconnects all but the first so many.
    pub fn keep(&mut self, count: usize) {
        self.listening.drain(count..).for_each(|task| task.abort());
    }

    /// Waits for so many notifications, and returns the time at which the last arrived.
    pub fn receive(&self, count: usize) -> Instant {
        let next = |_| self.arrivals.1.recv_timeout(PATIENCE).expect("a notification is missing");
        (0..count).map(next).max().unwrap()
    }

    /// How many have arrived that [`Phones::receive`] has not taken.
    pub fn drain(&self) -> usize {
        self.arrivals.1.try_iter().count()
    }

    /// Lets these clients dial at once, and returns when each got in, in order. Those that are
    /// not in by the deadline are missing.
    pub fn log_in(&self, port: u16, logins: Vec<Connect>, within: Duration) -> Vec<Instant> {
        let all = self.runtime.spawn(async move {
            let clients = logins.into_iter().map(|it| timeout(within, log_in(port, it)));
            JoinSet::from_iter(clients).join_all().await
        });
        let outcomes = self.runtime.block_on(all).unwrap();
        outcomes.into_iter().flatten().map(|(time, _stream)| time).collect()
    }
}

async fn log_in(port: u16, connect: Connect) -> (Instant, TcpStream) {
    let request = encoded(&Packet::Connect(connect));
    loop {
        let redial = tokio::time::sleep(LOGIN_PATIENCE);
        let attempt = timeout(LOGIN_PATIENCE, async {
            let (mut stream, mut answer) =
                (TcpStream::connect(("127.0.0.1", port)).await.ok()?, [0; 4]);
            stream.write_all(&request).await.ok()?;
            stream.read_exact(&mut answer).await.ok()?;
            (answer[3] == ConnectReturnCode::Success as u8).then_some(stream)
        });
        match attempt.await {
            Ok(Some(stream)) => return (Instant::now(), stream),
            _ => redial.await,
        }
    }
}
