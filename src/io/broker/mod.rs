//! The embedded MQTT broker, for versions 3.1, 3.1.1 and 5.
//!
//! ```text
//! sockets ⇄ server: connections, logins ⇄ requests ─→ inbox ─→ the gateway
//!                                            ↕
//!           the gateway ─→ router: sessions, subscriptions, retained messages ⇄ outbox
//! ```
//!
//! It runs inside the gateway's loop. The gateway is no client of it, but holds the [`Broker`],
//! which hands out the same events as a connection to an external broker. Only this file,
//! `sockets` and `accounts_file` touch the world; the rest is synchronous and is handed the time.
//!
//! What a subscriber is owed lives in the outbox, in one queue for each session. A notification
//! enters those queues in the same commit as the alert that it tells of, and a publisher is
//! answered only after the commit that holds its message's effect.

mod accounts_file;
mod authenticator;
mod codec;
mod connection;
mod connections;
mod inbox;
mod log;
mod publication;
mod requests;
mod retained;
mod router;
mod server;
mod session;
mod session_queue;
mod sessions;
mod sockets;
mod subscriptions;
#[cfg(test)]
mod tests;
mod tree;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use foldhash::HashMap;
use rumqttc::v5::mqttbytes::QoS;
use tokio::task::{JoinHandle, coop};

use accounts_file::AccountsFile;
use authenticator::{Authenticator, PasswordCheck};
use publication::{Envelope, Publication};
use router::{Ending, Producer, Router};
use server::Server;
use sockets::{Listener, ReadyList, Socket};

use super::accounts::{self, Accounts, Permissions};
use super::clock::Clock;
use super::mqtt::{Message, SessionEvent, topic};
use super::outbox::{DropCause, Outbox, Rank};
use crate::config::BrokerSettings;
use crate::saved::{Changes, Saved};
use crate::time::{Now, Span, Tick};

/// The most that is read from one socket before the next has its turn.
const READ_BYTES: usize = 32 << 10;
/// No more sockets are read while the gateway has this many messages to take.
const MAX_WAITING_MESSAGES: usize = 256;
/// Ticks count how long answers have been on their way, so they must not come much faster than
/// once a second.
const SHORTEST_TICK: Span = Span(900);

#[derive(Clone, Debug)]
pub struct Setup {
    pub settings: BrokerSettings,
    pub accounts_file: PathBuf,
    /// What occupants' topics begin with.
    pub prefix: String,
    /// The filters of the messages that the gateway is handed.
    pub subscriptions: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(
        "{0} is taken; to use the broker that is there, set `url` under [mqtt], or else set \
         another `listen` under [broker]"
    )]
    PortTaken(SocketAddr),
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    #[error("other machines can reach {0}, so it needs accounts; run `eaves account add NAME`")]
    NoAccounts(SocketAddr),
    #[error(transparent)]
    Accounts(#[from] accounts::Error),
    #[error("the embedded broker cannot offer TLS: {0}")]
    Tls(io::Error),
}

/// Never used twice in one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct ConnectionId(u64);

/// Valid until its session ends, and then given to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct SessionKey(usize);

/// What the synchronous parts are handed with each call.
struct Turn<'a> {
    now: Now,
    outbox: &'a mut Outbox,
}

pub struct Broker {
    server: Server,
    accounts_file: AccountsFile,
    /// Accounts that the gateway has yet to see. No client is served meanwhile, because a name may
    /// have passed to a new person, who must not find the last one's sessions.
    new_accounts: Option<Accounts>,
    prefix: String,
    clock: Clock,
    /// The plain one first.
    listeners: Vec<Listener>,
    /// After a failure to accept, such as a lack of files, the listeners rest until the next tick.
    is_accepting: bool,
    sockets: HashMap<ConnectionId, Socket>,
    max_sockets: usize,
    ready: ReadyList,
    read_buffer: Box<[u8]>,
    /// One runs at a time, so a crowd of logins takes one core and no more.
    password_check: Option<JoinHandle<PasswordCheck>>,
    last_tick: Tick,
}

impl Broker {
    /// Starts listening, with the sessions and retained messages of the last run. `changes` must
    /// go into the next commit.
    pub fn start(
        setup: Setup,
        clock: Clock,
        saved: &Saved,
        outbox: &mut Outbox,
        changes: &mut Changes,
    ) -> Result<Broker, StartError> {
        let (accounts_file, accounts) =
            AccountsFile::open(&setup, saved, sessions::any_has_an_account(saved))?;
        let Setup { settings, prefix, subscriptions, .. } = setup;
        let mut listeners = vec![Listener::bind(settings.listen, None)?];
        if let Some(tls) = &settings.tls {
            let listener = Listener::bind(tls.listen, Some(tls))?;
            tracing::info!("the embedded broker offers TLS at mqtts://{}", listener.address);
            listeners.push(listener);
        }
        if !settings.listen.ip().to_canonical().is_loopback() {
            let listen = settings.listen;
            tracing::warn!("passwords reach {listen} unencrypted; `tls_listen` offers TLS");
        }
        let mut authenticator = Authenticator::open();
        if let Some(accounts) = &accounts {
            authenticator.set_accounts(accounts, &prefix);
        }
        let turn = &mut Turn { now: clock.now(), outbox };
        let router = Router::restore(saved, &authenticator, &prefix, changes, turn);
        let mut server = Server::new(authenticator, router, turn.now.tick);
        // The gateway saw each stored retained message as it arrived, and may have seen newer ones
        // since it was stored, so it is not handed them again.
        server.inbox.set_filters(subscriptions);
        Ok(Broker {
            server,
            accounts_file,
            new_accounts: accounts,
            prefix,
            clock,
            listeners,
            is_accepting: true,
            sockets: HashMap::default(),
            max_sockets: sockets::make_room_for_connections(),
            ready: ReadyList::default(),
            read_buffer: vec![0; READ_BYTES].into(),
            password_check: None,
            last_tick: clock.tick(),
        })
    }

    /// Where it listens without TLS.
    pub fn address(&self) -> SocketAddr {
        self.listeners[0].address
    }

    /// Why clients may be unable to log in.
    pub fn trouble(&self) -> Option<String> {
        let (is_full, count) = (self.sockets.len() >= self.max_sockets, self.max_sockets);
        let full = || format!("the embedded broker has {count} clients, and can take no more");
        self.accounts_file.trouble().or_else(|| is_full.then(full))
    }

    /// Serves the clients as far as is possible now, and wakes `cx` when there is more to do.
    /// [`Broker::save`] and [`Broker::try_next`] must follow.
    pub fn serve(&mut self, cx: &mut Context, outbox: &mut Outbox) {
        let turn = &mut Turn { now: self.clock.now(), outbox };
        self.accept(cx, turn);
        if self.new_accounts.is_some() {
            return;
        }
        self.serve_sockets(cx, turn);
        while self.poll_password_check(cx, turn).is_ready() {
            self.serve_sockets(cx, turn);
        }
    }

    /// To be called every second or two. [`Broker::serve`] must follow.
    pub fn tick(&mut self, outbox: &mut Outbox) {
        let turn = &mut Turn { now: self.clock.now(), outbox };
        if turn.now.tick - self.last_tick >= SHORTEST_TICK {
            (self.last_tick, self.is_accepting) = (turn.now.tick, true);
            self.refresh_accounts(turn);
            self.server.tick(turn);
        }
    }

    /// The accounts, once after the start and after each change. [`Broker::serve`] must follow.
    pub fn take_new_accounts(&mut self) -> Option<Accounts> {
        self.new_accounts.take()
    }

    /// The next event among the bytes already read.
    pub fn try_next(&mut self) -> Option<SessionEvent> {
        self.server.inbox.pop()
    }

    /// Acknowledges the oldest message that came with a receipt.
    pub fn ack(&mut self) {
        self.server.acknowledge();
    }

    /// Queues a message with QoS 1 for each subscriber, to leave after the next commit.
    pub fn publish(&mut self, topic: Arc<str>, payload: Bytes, rank: Rank, outbox: &mut Outbox) {
        let make = || Publication { topic: topic.clone(), payload, envelope: Envelope::default() };
        self.server.router.route(&topic, false, Producer::Notification(rank), outbox, make);
    }

    /// Publishes a retained message, which is not stored.
    pub fn retain(&mut self, topic: &str, payload: Bytes, outbox: &mut Outbox) {
        let envelope = Envelope { retain: true, ..Envelope::default() };
        let publication = Publication { topic: topic.into(), payload, envelope };
        self.server.router.retained_mut().set_for_gateway(&publication);
        self.server.router.route(topic, true, Producer::State, outbox, || publication);
    }

    /// Publishes with QoS 0 to the subscribers that are connected.
    pub fn offer(&mut self, topic: &str, payload: Bytes, outbox: &mut Outbox) {
        let envelope = Envelope::new(QoS::AtMostOnce);
        let make = || Publication { topic: topic.into(), payload, envelope };
        self.server.router.route(topic, false, Producer::Other(None), outbox, make);
    }

    /// Replaces the gateway's filters, and hands it what is retained under the new ones.
    pub fn resubscribe(&mut self, filters: Vec<String>) {
        let Server { inbox, router, .. } = &mut self.server;
        for filter in inbox.set_filters(filters) {
            for found in router.retained().matching(&filter, self.clock.now().wall) {
                let (topic, payload) = (found.topic.to_string(), found.payload.clone());
                inbox.push(Message { topic, payload, retained: true }, None);
            }
        }
    }

    /// Adds what is due to be stored, and says whether a commit should follow at once. Each time
    /// that it does, [`Broker::commit_ended`] must be called when that commit has ended.
    pub fn save(&mut self, changes: &mut Changes) -> bool {
        if self.accounts_file.save(changes) {
            self.server.router.save_all_soon();
        }
        self.server.save(changes)
    }

    pub fn commit_ended(&mut self) {
        self.server.commit_ended();
    }

    /// Whether the connected subscribers have taken all that they are going to.
    pub fn is_settled(&self, outbox: &Outbox) -> bool {
        self.server.router.is_settled(outbox)
    }

    /// How many sessions are kept for an occupant.
    pub fn count_sessions(&self, occupant: &str) -> usize {
        self.sessions_of(occupant).len()
    }

    /// Disconnects the clients of these accounts, and refuses them from now on.
    pub fn lock_out(&mut self, lock_out: crate::site::LockOut, outbox: &mut Outbox) {
        self.server.lock_out(lock_out, &mut Turn { now: self.clock.now(), outbox });
    }

    /// Disconnects an occupant's clients, and drops their sessions with all that is queued for
    /// them, and what is retained on their topics.
    pub fn forget_occupant(&mut self, occupant: &str, outbox: &mut Outbox) {
        let turn = &mut Turn { now: self.clock.now(), outbox };
        for key in self.sessions_of(occupant) {
            self.server.end_session(key, Ending::Lost(DropCause::Handover), turn);
        }
        // Their states go too. The gateway would replace those only at its next second.
        let Permissions { publish, subscribe } = Permissions::of_occupant(occupant, &self.prefix);
        for filter in publish.iter().chain(&subscribe) {
            self.server.router.retained_mut().remove_matching(filter);
        }
        self.server.router.save_all_soon();
    }

    /// Disconnects every client. `changes` must go into a last commit. Messages that the gateway
    /// has not taken are discarded unacknowledged.
    pub fn stop(mut self, outbox: &mut Outbox, changes: &mut Changes) {
        self.server.stop(&mut Turn { now: self.clock.now(), outbox });
        self.close_sockets();
        self.save(changes);
    }

    /// A session whose account is gone, or that has none, is an occupant's by its filters.
    fn sessions_of(&self, occupant: &str) -> Vec<SessionKey> {
        let topics = Permissions::of_occupant(occupant, &self.prefix).subscribe;
        let is_their_filter = |filter: &str| topics.iter().any(|it| topic::covers(it, filter));
        let theirs = self.server.router.sessions().iter().filter(|(_, session)| {
            session.identity.occupant.as_deref() == Some(occupant)
                || (!self.server.authenticator().has_account(session.identity.account.as_deref())
                    && session.subscriptions.keys().any(|filter| is_their_filter(filter)))
        });
        theirs.map(|(key, _)| key).collect()
    }

    fn refresh_accounts(&mut self, turn: &mut Turn) {
        if let Some(accounts) = self.accounts_file.refresh() {
            self.server.set_accounts(&accounts, &self.prefix, turn);
            self.new_accounts = Some(accounts);
        }
    }

    fn accept(&mut self, cx: &mut Context, turn: &mut Turn) {
        let (before, now) = (self.sockets.len(), turn.now.tick);
        for listener in &self.listeners {
            while self.is_accepting
                && let Poll::Ready(accepted) = listener.poll_accept(cx)
            {
                match accepted {
                    Ok((stream, peer)) if self.sockets.len() < self.max_sockets => {
                        let id = self.server.open(peer, now);
                        self.sockets.insert(id, listener.socket(stream, id, &self.ready));
                    }
                    Ok((_, peer)) => {
                        let count = self.max_sockets;
                        let line =
                            format_args!("refused {peer}: there are {count} clients already");
                        self.server.log().warn(now, line);
                    }
                    Err(error) => {
                        self.is_accepting = error.kind() == io::ErrorKind::ConnectionAborted;
                        self.server
                            .log()
                            .warn(now, format_args!("cannot accept a client: {error}"));
                    }
                }
            }
        }
        if self.sockets.len() > before {
            // An account that was added a moment ago works at once.
            self.refresh_accounts(turn);
        }
    }

    /// Writes before it reads, so that what is on its way out does not wait behind a flood.
    fn serve_sockets(&mut self, cx: &mut Context, turn: &mut Turn) {
        loop {
            self.close_sockets();
            if !coop::has_budget_remaining() {
                // Tokio wants other tasks to have their turn, and lets no socket go on until then.
                return cx.waker().wake_by_ref();
            }
            if let Some(id) = self.server.router.pop_woken(turn.outbox) {
                self.write(id, turn);
            } else if self.server.inbox.len() >= MAX_WAITING_MESSAGES {
                return cx.waker().wake_by_ref();
            } else if let Poll::Ready(id) = self.ready.poll_pop(cx) {
                self.read(id, turn);
            } else {
                return;
            }
        }
    }

    fn read(&mut self, id: ConnectionId, turn: &mut Turn) {
        let Some(socket) = self.sockets.get_mut(&id) else { return };
        // The socket may have been listed because it can be written again.
        self.server.router.wake(id);
        match socket.poll_read(&mut self.read_buffer) {
            Poll::Pending => {}
            Poll::Ready(Ok([])) => self.server.close(id, turn),
            Poll::Ready(Ok(bytes)) => {
                self.server.receive(id, bytes, turn);
                self.ready.push(id);
            }
            Poll::Ready(Err(error)) => {
                if error.kind() == io::ErrorKind::InvalidData {
                    let line = format_args!("a client's TLS connection has failed: {error}");
                    self.server.log().warn(turn.now.tick, line);
                }
                self.server.close(id, turn);
            }
        }
    }

    /// A socket that cannot be written is left to [`Broker::read`], which first takes what the
    /// client sent before it went.
    fn write(&mut self, id: ConnectionId, turn: &mut Turn) {
        let Some(socket) = self.sockets.get_mut(&id) else { return };
        while let Some(output) = self.server.output(id, turn) {
            if !matches!(socket.poll_write(output), Poll::Ready(Ok(()))) {
                return;
            }
        }
        // TLS may still hold some of what was written before.
        _ = socket.poll_write(&mut BytesMut::new());
    }

    fn close_sockets(&mut self) {
        while let Some((id, last)) = self.server.pop_closed() {
            if let Some(socket) = self.sockets.remove(&id) {
                socket.close(last);
            }
        }
    }

    /// Starts a slow password check if one is wanted, and is ready when that has ended.
    fn poll_password_check(&mut self, cx: &mut Context, turn: &mut Turn) -> Poll<()> {
        if self.password_check.is_none() {
            let next = self.server.next_password_check();
            self.password_check = next.map(|check| tokio::task::spawn_blocking(|| check.run()));
        }
        let Some(running) = &mut self.password_check else { return Poll::Pending };
        // It fails only when the runtime is shutting down.
        let outcome = ready!(Pin::new(running).poll(cx));
        self.password_check = None;
        let Ok(check) = outcome else { return Poll::Pending };
        self.server.password_checked(&check, turn);
        Poll::Ready(())
    }
}
