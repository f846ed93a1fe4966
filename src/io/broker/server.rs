//! The broker's side of MQTT, without sockets: bytes and the time go in, and bytes come out.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::BytesMut;
use rumqttc::v5::mqttbytes::v5::{
    ConnectReturnCode, Disconnect, DisconnectReasonCode as Reason, Packet,
};

use super::authenticator::{Authenticator, Identity, PasswordCheck, Verdict};
use super::codec::Violation;
use super::connection::{LoginRequest, OpenSession, Phase, Refusal};
use super::connections::Connections;
use super::inbox::Inbox;
use super::log::{ClientLog, shown};
use super::requests::{Handler, Outcome};
use super::router::{Ending, Router};
use super::session::{Past, Session};
use super::{ConnectionId, SessionKey, Turn};
use crate::io::accounts::Accounts;
use crate::io::outbox::DropCause;
use crate::saved::Changes;
use crate::time::{Span, Tick};

/// The wait before a wrong password is answered.
const REFUSAL_DELAY: Span = Span::seconds(1);
/// How much is encoded for a socket before it has to take some.
const OUTPUT_BYTES: usize = 32 << 10;
/// For the buffers of one connection: the largest message each way, and room to spare.
const MAX_CONNECTION_BYTES: usize = 3 << 20;
/// For the buffers of all connections together, and again for the backlogs of all sessions. They
/// are added up at each tick, and in a flood after each quarter of this has been read.
const MAX_BUFFERED_BYTES: usize = 32 << 20;
const OVERLOAD: Violation =
    Violation(Reason::QuotaExceeded, "it leaves too much unread, or half sent");

pub struct Server {
    pub router: Router,
    pub inbox: Inbox,
    authenticator: Authenticator,
    connections: Connections,
    /// The connections that wait for a slow password check, oldest first.
    unchecked: BTreeSet<ConnectionId>,
    log: ClientLog,
    last_tick: Tick,
    bytes_since_shedding: usize,
}

impl Server {
    pub fn new(authenticator: Authenticator, router: Router, now: Tick) -> Server {
        Server {
            router,
            inbox: Inbox::new(now),
            authenticator,
            connections: Connections::new(),
            unchecked: BTreeSet::new(),
            log: ClientLog::default(),
            last_tick: now,
            bytes_since_shedding: 0,
        }
    }

    pub fn authenticator(&self) -> &Authenticator {
        &self.authenticator
    }

    pub fn log(&mut self) -> &mut ClientLog {
        &mut self.log
    }

    pub fn open(&mut self, peer: SocketAddr, now: Tick) -> ConnectionId {
        self.connections.open(peer, now)
    }

    /// Takes bytes that a socket has read.
    pub fn receive(&mut self, id: ConnectionId, bytes: &[u8], turn: &mut Turn) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        connection.input.extend_from_slice(bytes);
        if let Phase::AwaitingConnect = connection.phase {
            match connection.read_login() {
                Ok(Some(login)) => self.log_in(id, Box::new(login), turn),
                Ok(None) => {}
                Err(refusal) => self.refuse(id, refusal, turn),
            }
        }
        self.handle_input(id, turn);
        self.bytes_since_shedding += bytes.len();
        if self.bytes_since_shedding > MAX_BUFFERED_BYTES / 4 {
            self.shed(turn);
        }
    }

    /// What is to be written to a socket now. The caller takes out what it has written.
    pub fn output(&mut self, id: ConnectionId, turn: &mut Turn) -> Option<&mut BytesMut> {
        let connection = self.connections.get_mut(id).filter(|it| it.awaited_commits == 0)?;
        let (max_in_flight, max_bytes) = (connection.max_in_flight, connection.max_packet_bytes);
        while let Some(session) = connection.session()
            && connection.output.len() < OUTPUT_BYTES
            && let Some(packet) =
                self.router.next_packet(session.key, max_in_flight, max_bytes, turn)
        {
            connection.send(packet);
        }
        if connection.output.is_empty() {
            // Most connections are idle most of the time, and then hold no buffer.
            connection.output = BytesMut::new();
            return None;
        }
        Some(&mut connection.output)
    }

    /// Ends a connection whose socket has closed, or is to be closed.
    pub fn close(&mut self, id: ConnectionId, turn: &mut Turn) {
        self.unchecked.remove(&id);
        if let Some(session) = self.connections.close(id) {
            self.router.detach(session.key, turn);
        }
        self.publish_due_wills(turn);
    }

    /// A connection that has ended, with the last bytes for its socket.
    pub fn pop_closed(&mut self) -> Option<(ConnectionId, BytesMut)> {
        self.connections.pop_closed()
    }

    /// Answers the oldest message that the gateway was handed with a receipt.
    pub fn acknowledge(&mut self) {
        self.inbox.acknowledge(|answer| {
            if let Some(connection) = self.connections.get_mut(answer.connection) {
                connection.send(answer.packet());
                self.router.wake(answer.connection);
            }
        });
    }

    /// Adds what is due to be stored, and says whether a commit should follow at once. Each time
    /// that it does, [`Server::commit_ended`] must follow.
    pub fn save(&mut self, changes: &mut Changes) -> bool {
        let wants_commit = self.router.save(changes) || self.connections.is_commit_awaited();
        if wants_commit {
            self.connections.commit_requested();
        }
        wants_commit
    }

    pub fn commit_ended(&mut self) {
        self.connections.commit_ended().into_iter().for_each(|id| self.router.wake(id));
    }

    /// Disconnects the clients whose account has changed, so that they must log in again.
    pub fn set_accounts(&mut self, accounts: &Accounts, prefix: &str, turn: &mut Turn) {
        self.authenticator.set_accounts(accounts, prefix);
        self.review_logins(turn);
    }

    pub fn lock_out(&mut self, lock_out: crate::site::LockOut, turn: &mut Turn) {
        self.authenticator.lock_out(lock_out);
        self.review_logins(turn);
    }

    /// Disconnects the clients whose account has changed, and lets waiting ones try again.
    fn review_logins(&mut self, turn: &mut Turn) {
        let sessions = self.router.sessions().iter().map(|(_, session)| session);
        let outdated = sessions.filter(|it| !self.authenticator.is_current(&it.identity));
        for id in Vec::from_iter(outdated.filter_map(Session::connection)) {
            self.disconnect(id, Reason::NotAuthorized, turn);
        }
        self.retry_logins(|_| true, turn);
    }

    /// The slow password check to run next. Clients that have given up waiting cause none.
    pub fn next_password_check(&self) -> Option<PasswordCheck> {
        let logins = self.unchecked.iter().filter_map(|id| self.connections.get(*id)?.unchecked());
        self.authenticator.next_check(logins.map(|login| (&*login.account, &*login.password)))
    }

    pub fn password_checked(&mut self, check: &PasswordCheck, turn: &mut Turn) {
        self.authenticator.learn(check);
        self.retry_logins(|login| check.is_for(&login.account, &login.password), turn);
    }

    /// Ends a session with its connection, and publishes no will for it.
    pub fn end_session(&mut self, key: SessionKey, ending: Ending, turn: &mut Turn) {
        let Some(session) = self.router.session_mut(key) else { return };
        session.will = None;
        if let Some(id) = session.connection() {
            self.disconnect(id, Reason::AdministrativeAction, turn);
        }
        self.router.end_session(key, ending, turn);
    }

    /// Ends all connections. Their clients have not failed, so no will is published.
    pub fn stop(&mut self, turn: &mut Turn) {
        self.router.discard_wills();
        for id in Vec::from_iter(self.connections.iter().map(|(id, _)| id)) {
            self.disconnect(id, Reason::ServerShuttingDown, turn);
        }
        self.router.save_all_soon();
    }

    /// To be called every second or two.
    pub fn tick(&mut self, turn: &mut Turn) {
        let now = turn.now.tick;
        // After the gateway itself was held up, clients' packets may still be waiting to be read.
        if now - std::mem::replace(&mut self.last_tick, now) < Span::seconds(3) {
            for id in self.connections.overdue(now) {
                if let Some(connection) = self.connections.get_mut(id)
                    && let Phase::Refused = connection.phase
                {
                    connection.refuse(ConnectReturnCode::NotAuthorized);
                }
                self.disconnect(id, Reason::KeepAliveTimeout, turn);
            }
        }
        self.inbox.tick(now);
        self.router.tick(turn);
        self.publish_due_wills(turn);
        if self.router.is_busy() || self.bytes_since_shedding > OUTPUT_BYTES {
            self.shed(turn);
        }
    }

    fn handle_input(&mut self, id: ConnectionId, turn: &mut Turn) {
        self.router.wake(id);
        while let Some(connection) = self.connections.get_mut(id) {
            if connection.weight() > MAX_CONNECTION_BYTES {
                return self.expel(id, OVERLOAD, turn);
            }
            let Some(session) = connection.session() else { return };
            let Server { router, inbox, log, .. } = self;
            let outcome = match connection.read_packet(turn.now.tick) {
                Ok(None) => return,
                Ok(Some(packet)) => {
                    Handler { router, inbox, log, turn }.handle(id, session, packet)
                }
                Err(violation) => Err(violation),
            };
            match outcome {
                Ok(Outcome::Nothing) => {}
                Ok(Outcome::Reply(packet)) => connection.send(packet),
                Ok(Outcome::ReplyWhenStored(packet)) => {
                    connection.send(packet);
                    self.connections.hold_until_stored(id);
                }
                Ok(Outcome::Close) => self.close(id, turn),
                Err(violation) => self.expel(id, violation, turn),
            }
        }
    }

    fn log_in(&mut self, id: ConnectionId, login: Box<LoginRequest>, turn: &mut Turn) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        match self.authenticator.verdict(&login.account, &login.password) {
            Verdict::Admitted(identity) => self.admit(id, *login, identity, turn),
            Verdict::Unknown => {
                // The wait is the broker's doing, so it has no deadline.
                (connection.phase, connection.deadline) =
                    (Phase::AwaitingPasswordCheck(login), Tick(i64::MAX));
                self.unchecked.insert(id);
            }
            Verdict::Refused => {
                (connection.phase, connection.deadline) =
                    (Phase::Refused, turn.now.tick + REFUSAL_DELAY);
                // The name is not logged, as a password is easily typed in its place.
                let peer = connection.peer;
                let line = format_args!("refused a login from {peer}: wrong name or password");
                self.log.warn(turn.now.tick, line);
            }
        }
        self.connections.note_deadline(id);
    }

    fn retry_logins(&mut self, is_chosen: impl Fn(&LoginRequest) -> bool, turn: &mut Turn) {
        for id in self.unchecked.clone() {
            if let Some(connection) = self.connections.get_mut(id)
                && connection.unchecked().is_some_and(&is_chosen)
                && let Phase::AwaitingPasswordCheck(login) =
                    std::mem::replace(&mut connection.phase, Phase::AwaitingConnect)
            {
                self.unchecked.remove(&id);
                self.log_in(id, login, turn);
                self.handle_input(id, turn);
            }
        }
    }

    fn admit(
        &mut self,
        id: ConnectionId,
        mut login: LoginRequest,
        identity: Arc<Identity>,
        turn: &mut Turn,
    ) {
        let resumed = match self.take_over_session(&login, &identity, turn) {
            Ok(resumed) => resumed,
            Err(refusal) => return self.refuse(id, refusal, turn),
        };
        let now = turn.now.tick;
        let key = resumed.unwrap_or_else(|| {
            self.router.begin_session(Session::new(login.client_id.clone(), identity.clone(), now))
        });
        let Some(session) = self.router.session_mut(key) else { return };
        let follows_restart = session.past == Past::Restored;
        (session.identity, session.will) = (identity, login.will.take());
        if resumed.is_some() {
            session.past = Past::Resumed;
        }
        self.router.set_expiry(key, login.expiry_seconds, now);
        self.router.attach(key, id, turn.outbox);
        if let Some(connection) = self.connections.get_mut(id) {
            connection.accept(OpenSession { key, follows_restart }, resumed.is_some(), &login, now);
        }
        if let Some(surplus) = self.router.sessions().surplus(key, turn.outbox) {
            let account = &login.account;
            let line =
                format_args!("the account {account:?} began a session too many; one has ended");
            self.log.warn(now, line);
            self.end_session(surplus, Ending::Lost(DropCause::Expired), turn);
        }
    }

    /// Frees the client id for a new connection, and returns the session that it resumes.
    fn take_over_session(
        &mut self,
        login: &LoginRequest,
        identity: &Identity,
        turn: &mut Turn,
    ) -> Result<Option<SessionKey>, Refusal> {
        let Some((key, session)) = self.router.sessions().find(&login.client_id) else {
            return Ok(None);
        };
        // MQTT lets any client end the session of another by using its id. Here only its own
        // account can, for as long as that account exists.
        let is_own = session.identity.account == identity.account;
        if !is_own && self.authenticator.has_account(session.identity.account.as_deref()) {
            let why = "another account has its client id";
            return Err(Refusal(ConnectReturnCode::ClientIdentifierNotValid, why));
        }
        let may_resume = is_own && session.subscriptions.keys().all(|it| identity.may_read(it));
        let is_resumed = may_resume && !login.clean_start && session.is_persistent();
        if let Some(earlier) = session.connection() {
            self.disconnect(earlier, Reason::SessionTakenOver, turn);
        }
        if !is_resumed {
            let ending =
                if may_resume { Ending::Unwanted } else { Ending::Lost(DropCause::Expired) };
            self.router.end_session(key, ending, turn);
            self.publish_due_wills(turn);
        }
        Ok(is_resumed.then_some(key))
    }

    fn refuse(&mut self, id: ConnectionId, Refusal(code, why): Refusal, turn: &mut Turn) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        connection.refuse(code);
        let peer = connection.peer;
        self.log.warn(turn.now.tick, format_args!("refused the client at {peer}: {why}"));
        self.close(id, turn);
    }

    fn expel(&mut self, id: ConnectionId, Violation(reason, why): Violation, turn: &mut Turn) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        let session = connection.session().and_then(|it| self.router.sessions().get(it.key));
        let (client_id, peer) = (session.map_or("", |it| shown(&it.client_id)), connection.peer);
        let line = format_args!("disconnected the client {client_id:?} at {peer}: {why}");
        self.log.warn(turn.now.tick, line);
        self.disconnect(id, reason, turn);
    }

    fn disconnect(&mut self, id: ConnectionId, reason: Reason, turn: &mut Turn) {
        if let Some(connection) = self.connections.get_mut(id).filter(|it| it.session().is_some()) {
            connection.send(Packet::Disconnect(Disconnect::new(reason)));
        }
        self.close(id, turn);
    }

    fn publish_due_wills(&mut self, turn: &mut Turn) {
        let Server { router, inbox, log, authenticator, .. } = self;
        while let Some((identity, will)) = router.pop_due_will() {
            // The account's rights may have changed since its client logged in.
            let identity = authenticator.identity(identity.account.as_deref());
            Handler { router, inbox, log, turn }.publish_will(&identity, will);
        }
    }

    /// Keeps buffers and backlogs within their bounds, at the cost of whoever has the largest.
    fn shed(&mut self, turn: &mut Turn) {
        self.bytes_since_shedding = 0;
        for id in heaviest(|| self.connections.iter().map(|(id, it)| (it.weight(), id))) {
            self.expel(id, OVERLOAD, turn);
        }
        let sessions = || self.router.sessions().iter();
        for key in
            heaviest(|| sessions().filter_map(|(k, it)| Some((it.queue.as_ref()?.weight(), k))))
        {
            self.router.shed(key, turn.outbox);
        }
    }
}

/// The heaviest items, without which the rest is within [`MAX_BUFFERED_BYTES`].
fn heaviest<T: Ord, I: Iterator<Item = (usize, T)>>(items: impl Fn() -> I) -> Vec<T> {
    let mut total: usize = items().map(|(weight, _)| weight).sum();
    let mut chosen = Vec::new();
    if total > MAX_BUFFERED_BYTES {
        let mut by_weight: std::collections::BinaryHeap<_> = items().collect();
        while total > MAX_BUFFERED_BYTES
            && let Some((weight, item)) = by_weight.pop()
        {
            total -= weight;
            chosen.push(item);
        }
    }
    chosen
}
