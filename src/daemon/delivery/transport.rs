//! The two kinds of broker behind one set of calls: a session with an external one, or the
//! embedded one.

#![cfg_attr(not(feature = "broker"), allow(unused_variables))]

use std::net::SocketAddr;
use std::task::{Context, Poll};

use bytes::Bytes;

use super::commit_log::CommitLog;
#[cfg(feature = "broker")]
use super::embedded::Embedded;
use super::{OpenError, Setup};
use crate::io::accounts::Accounts;
use crate::io::clock::Clock;
use crate::io::mqtt::{PublishMode, Receipt, Session, SessionEvent};
use crate::io::outbox::{Message, Outbox};
use crate::saved::Saved;

pub(super) enum BrokerKind {
    External(Box<Session>),
    #[cfg(feature = "broker")]
    Embedded(Box<Embedded>),
    Closed,
}

impl BrokerKind {
    pub fn embedded(
        setup: &Setup,
        clock: Clock,
        saved: &Saved,
        outbox: &mut Outbox,
        log: &mut CommitLog,
    ) -> Result<BrokerKind, OpenError> {
        #[cfg(feature = "broker")]
        return Ok(BrokerKind::Embedded(Box::new(Embedded::start(
            setup, clock, saved, outbox, log,
        )?)));
        #[cfg(not(feature = "broker"))]
        Err(OpenError::NoBroker)
    }

    pub fn embedded_address(&self) -> Option<SocketAddr> {
        match self {
            #[cfg(feature = "broker")]
            BrokerKind::Embedded(embedded) => Some(embedded.broker.address()),
            _ => None,
        }
    }

    /// Serves the embedded broker's clients, and says whether that has left the caller more to do.
    pub fn serve(&mut self, cx: &mut Context, outbox: &mut Outbox, log: &mut CommitLog) -> bool {
        match self {
            #[cfg(feature = "broker")]
            BrokerKind::Embedded(embedded) => embedded.serve(cx, outbox, log),
            _ => false,
        }
    }

    /// Adds the embedded broker's changed sessions to the next write. A restart would discard the
    /// messages of a session that has no record.
    pub fn save_sessions(&mut self, log: &mut CommitLog) {
        #[cfg(feature = "broker")]
        if let BrokerKind::Embedded(embedded) = self {
            embedded.save(log);
        }
    }

    /// Lets the embedded broker see to what goes by the clock.
    pub fn tick(&mut self, outbox: &mut Outbox) {
        #[cfg(feature = "broker")]
        if let BrokerKind::Embedded(embedded) = self {
            embedded.broker.tick(outbox);
        }
    }

    /// The embedded broker has only the events that [`BrokerKind::serve`] has brought.
    pub fn poll_next(&mut self, cx: &mut Context) -> Poll<SessionEvent> {
        match self {
            BrokerKind::External(session) => session.poll_next(cx),
            _ => self.try_next().map_or(Poll::Pending, Poll::Ready),
        }
    }

    pub fn try_next(&mut self) -> Option<SessionEvent> {
        match self {
            BrokerKind::External(session) => session.try_next(),
            #[cfg(feature = "broker")]
            BrokerKind::Embedded(embedded) => embedded.try_next(),
            BrokerKind::Closed => None,
        }
    }

    /// Says whether there was room for the message.
    pub fn publish(&mut self, topic: &str, payload: Bytes, delivery: PublishMode) -> bool {
        match self {
            BrokerKind::External(session) => session.publish(topic, payload, delivery),
            #[cfg(feature = "broker")]
            BrokerKind::Embedded(embedded) => embedded.publish(topic, payload, delivery),
            BrokerKind::Closed => false,
        }
    }

    /// Puts a message into the queues of the embedded broker's subscribers, or else gives it back.
    pub fn route(&mut self, message: Message, outbox: &mut Outbox) -> Result<(), Message> {
        match self {
            #[cfg(feature = "broker")]
            BrokerKind::Embedded(embedded) => {
                embedded.broker.publish(message.topic, message.payload, message.rank, outbox);
                Ok(())
            }
            _ => Err(message),
        }
    }

    pub fn ack(&mut self, receipt: Receipt) {
        match self {
            BrokerKind::External(session) => session.ack(receipt),
            #[cfg(feature = "broker")]
            BrokerKind::Embedded(embedded) => embedded.broker.ack(),
            BrokerKind::Closed => {}
        }
    }

    pub fn reuses_ids(&self) -> bool {
        !matches!(self, BrokerKind::External(session) if !session.reuses_ids())
    }

    pub fn resubscribe(&mut self, filters: Vec<String>) {
        match self {
            BrokerKind::External(session) => session.resubscribe(filters),
            #[cfg(feature = "broker")]
            BrokerKind::Embedded(embedded) => embedded.broker.resubscribe(filters),
            BrokerKind::Closed => {}
        }
    }

    pub fn check_pulse(&mut self, ask: bool) -> bool {
        match self {
            BrokerKind::External(session) => session.check_pulse(ask),
            _ => false,
        }
    }

    pub fn let_gather(&mut self) {
        if let BrokerKind::External(session) = self {
            session.let_gather();
        }
    }

    pub fn redial(&mut self) {
        if let BrokerKind::External(session) = self {
            session.redial();
        }
    }

    /// Whether the embedded broker's subscribers have taken all that they are going to.
    pub fn is_settled(&self, outbox: &Outbox) -> bool {
        match self {
            #[cfg(feature = "broker")]
            BrokerKind::Embedded(embedded) => embedded.broker.is_settled(outbox),
            _ => true,
        }
    }

    /// Why clients may be unable to log in to the embedded broker.
    pub fn trouble(&self) -> Option<String> {
        match self {
            #[cfg(feature = "broker")]
            BrokerKind::Embedded(embedded) => embedded.broker.trouble(),
            _ => None,
        }
    }

    pub fn take_new_accounts(&mut self) -> Option<Accounts> {
        match self {
            #[cfg(feature = "broker")]
            BrokerKind::Embedded(embedded) => embedded.broker.take_new_accounts(),
            _ => None,
        }
    }

    /// How many sessions the embedded broker keeps for an occupant.
    pub fn count_sessions(&self, occupant: &str) -> usize {
        match self {
            #[cfg(feature = "broker")]
            BrokerKind::Embedded(embedded) => embedded.broker.count_sessions(occupant),
            _ => 0,
        }
    }

    pub fn lock_out(&mut self, lock_out: crate::site::LockOut, outbox: &mut Outbox) {
        #[cfg(feature = "broker")]
        if let BrokerKind::Embedded(embedded) = self {
            embedded.broker.lock_out(lock_out, outbox);
        }
    }

    /// Ends an occupant's sessions on the embedded broker.
    pub fn forget(&mut self, occupant: &str, outbox: &mut Outbox) {
        #[cfg(feature = "broker")]
        if let BrokerKind::Embedded(embedded) = self {
            embedded.broker.forget_occupant(occupant, outbox);
        }
    }

    /// Returns the broker's last answers.
    pub async fn close(&mut self, outbox: &mut Outbox, log: &mut CommitLog) -> Vec<SessionEvent> {
        match std::mem::replace(self, BrokerKind::Closed) {
            BrokerKind::External(session) => return session.close().await,
            #[cfg(feature = "broker")]
            BrokerKind::Embedded(embedded) => embedded.broker.stop(outbox, log.incidental()),
            BrokerKind::Closed => {}
        }
        Vec::new()
    }
}
