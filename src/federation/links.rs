//! The links to this gateway's neighbours, and how far each has come in opening.
//!
//! ```text
//! closed ─hello→ open ─the neighbour's `Joined`→ introduced ─the neighbour's `Ready`→ up
//! ```
//!
//! Subscriptions are sent on a link once it is introduced, and reports once it is up.

use super::collections::{LinkId, PerLink};
use super::connection::{CloseReason, Connection};
use super::status::LinkState;
use super::wire::Message;
use crate::event::Name;
use crate::time::Tick;

pub(super) type Links = PerLink<Link>;

pub(super) struct Link {
    neighbour: Name,
    connection: Connection,
    is_introduced: bool,
    is_up: bool,
    /// When it last came up or went down.
    since: Tick,
    close_reason: Option<CloseReason>,
}

impl Link {
    pub fn new(neighbour: Name, seed: u32, now: Tick) -> Link {
        let connection = Connection::new(seed);
        Link {
            neighbour,
            connection,
            is_introduced: false,
            is_up: false,
            since: now,
            close_reason: None,
        }
    }

    pub fn neighbour(&self) -> &Name {
        &self.neighbour
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    pub fn connection_mut(&mut self) -> &mut Connection {
        &mut self.connection
    }

    /// Queues a message, unless the connection is closed.
    pub fn send(&mut self, message: &Message) {
        self.connection.send(message);
    }

    /// Whether the neighbour has named the gateways behind it.
    pub fn is_introduced(&self) -> bool {
        self.is_introduced
    }

    /// Whether the neighbour has stated all its subscriptions.
    pub fn is_up(&self) -> bool {
        self.is_up
    }

    pub fn since(&self) -> Tick {
        self.since
    }

    pub fn set_introduced(&mut self) {
        self.is_introduced = true;
    }

    pub fn set_up(&mut self, now: Tick) {
        tracing::info!("the link to {} is up", self.neighbour);
        (self.is_up, self.close_reason, self.since) = (true, None, now);
    }

    pub fn close(&mut self, now: Tick, reason: CloseReason) {
        self.connection.close(now, &reason);
        if self.is_up {
            self.since = now;
        }
        (self.is_introduced, self.is_up) = (false, false);
        // A refusal is logged once, and stays the reason while the link tries again and fails.
        let is_refused = self.close_reason.as_ref().is_some_and(CloseReason::is_refusal);
        let replaces =
            !is_refused || reason.is_refusal() || matches!(reason, CloseReason::Broker(_));
        if replaces && self.close_reason.as_ref() != Some(&reason) {
            tracing::warn!("the link to {} is down: {reason}", self.neighbour);
            self.close_reason = Some(reason);
        }
    }

    pub fn state(&self) -> LinkState {
        match &self.close_reason {
            _ if self.is_up => LinkState::Up,
            _ if self.connection.is_offline() => LinkState::Down,
            Some(reason) if reason.is_refusal() => LinkState::Refused,
            _ => LinkState::Waiting,
        }
    }

    /// Why the link is not up. `own` is the name of this gateway.
    pub fn problem(&self, own: &str) -> Option<String> {
        match (self.state(), &self.close_reason) {
            (LinkState::Waiting, None | Some(CloseReason::Broker(_))) => Some(format!(
                "{} does not answer; it must be running, name {own} in a [[link]], and meet it on \
                 the same broker with the right to use the link's topics",
                self.neighbour
            )),
            (_, reason) => reason.as_ref().map(CloseReason::to_string),
        }
    }
}

impl Links {
    /// Sends a message on every link but the one that it came from.
    pub fn broadcast(&mut self, from: LinkId, message: &Message) {
        self.ids().filter(|link| *link != from).for_each(|link| self[link].send(message));
    }
}
