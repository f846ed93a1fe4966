//! All connections: their deadlines, their memory, and the commits that they wait for.

use std::collections::VecDeque;
use std::net::SocketAddr;

use bytes::BytesMut;
use foldhash::HashMap;

use super::ConnectionId;
use super::connection::{Connection, OpenSession};
use crate::time::Tick;

pub struct Connections {
    all: HashMap<ConnectionId, Box<Connection>>,
    last_id: u64,
    /// Ended connections, with the last bytes for their sockets.
    closed: Vec<(ConnectionId, BytesMut)>,
    /// Connections whose output waits: for each commit that was asked for, and for the next.
    awaiting_commits: VecDeque<Vec<ConnectionId>>,
    awaiting_next_commit: Vec<ConnectionId>,
    /// No connection's deadline is before this.
    next_deadline: Tick,
}

impl Connections {
    pub fn new() -> Connections {
        Connections {
            all: HashMap::default(),
            last_id: 0,
            closed: Vec::new(),
            awaiting_commits: VecDeque::new(),
            awaiting_next_commit: Vec::new(),
            next_deadline: Tick(i64::MAX),
        }
    }

    pub fn open(&mut self, peer: SocketAddr, now: Tick) -> ConnectionId {
        self.last_id += 1;
        let id = ConnectionId(self.last_id);
        self.all.insert(id, Box::new(Connection::new(peer, now)));
        self.note_deadline(id);
        id
    }

    /// Returns the session that the connection had.
    pub fn close(&mut self, id: ConnectionId) -> Option<OpenSession> {
        let connection = self.all.remove(&id)?;
        let session = connection.session();
        self.closed.push((id, connection.output));
        session
    }

    pub fn pop_closed(&mut self) -> Option<(ConnectionId, BytesMut)> {
        self.closed.pop()
    }

    pub fn get(&self, id: ConnectionId) -> Option<&Connection> {
        self.all.get(&id).map(|connection| &**connection)
    }

    pub fn get_mut(&mut self, id: ConnectionId) -> Option<&mut Connection> {
        self.all.get_mut(&id).map(|connection| &mut **connection)
    }

    pub fn iter(&self) -> impl Iterator<Item = (ConnectionId, &Connection)> {
        self.all.iter().map(|(id, connection)| (*id, &**connection))
    }

    /// To be called when a connection's deadline may have become earlier.
    pub fn note_deadline(&mut self, id: ConnectionId) {
        if let Some(connection) = self.all.get(&id) {
            self.next_deadline = self.next_deadline.min(connection.deadline);
        }
    }

    /// The connections whose deadline has passed, which the caller must close.
    pub fn overdue(&mut self, now: Tick) -> Vec<ConnectionId> {
        if now < self.next_deadline {
            return Vec::new();
        }
        let deadlines = self.all.values().map(|connection| connection.deadline);
        self.next_deadline = deadlines.filter(|it| *it > now).min().unwrap_or(Tick(i64::MAX));
        self.iter().filter(|(_, it)| it.deadline <= now).map(|(id, _)| id).collect()
    }

    /// Keeps a connection's output back until what has happened so far is stored.
    pub fn hold_until_stored(&mut self, id: ConnectionId) {
        if let Some(connection) = self.all.get_mut(&id) {
            connection.awaited_commits += 1;
            self.awaiting_next_commit.push(id);
        }
    }

    pub fn is_commit_awaited(&self) -> bool {
        !self.awaiting_next_commit.is_empty()
    }

    pub fn commit_requested(&mut self) {
        self.awaiting_commits.push_back(std::mem::take(&mut self.awaiting_next_commit));
    }

    /// Returns the connections that waited for the oldest commit.
    pub fn commit_ended(&mut self) -> Vec<ConnectionId> {
        let waited = self.awaiting_commits.pop_front().unwrap_or_default();
        for id in &waited {
            self.all.get_mut(id).into_iter().for_each(|it| it.awaited_commits -= 1);
        }
        waited
    }
}
