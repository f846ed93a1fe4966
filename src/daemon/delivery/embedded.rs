//! The embedded broker, joined to the outbox and the commit log.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Context;

use bytes::Bytes;

use super::Setup;
use super::commit_log::{Commit, CommitLog};
use crate::io::broker::{self, Broker, StartError};
use crate::io::clock::Clock;
use crate::io::mqtt::{PublishMode, SessionEvent};
use crate::io::outbox::{Outbox, Rank};
use crate::saved::Saved;

/// Publications with QoS 1 that have been taken, and not yet reported as accepted.
const MAX_IN_FLIGHT: usize = 1024;

pub(super) struct Embedded {
    pub broker: Broker,
    /// What was published as to an external broker, and waits for [`Embedded::serve`].
    unrouted: Vec<(Arc<str>, Bytes, PublishMode)>,
    /// How many of those with QoS 1 have been routed, and not yet reported as accepted.
    accepted: usize,
    /// The commits that the broker has asked for, and has not been told the end of.
    awaited: VecDeque<Commit>,
}

impl Embedded {
    pub fn start(
        setup: &Setup,
        clock: Clock,
        saved: &Saved,
        outbox: &mut Outbox,
        log: &mut CommitLog,
    ) -> Result<Embedded, StartError> {
        let setup = broker::Setup {
            settings: setup.broker.clone(),
            accounts_file: setup.broker.accounts_file(&setup.state_dir),
            prefix: setup.mqtt.prefix.clone(),
            subscriptions: crate::io::mqtt::topic::reduce(setup.subscriptions.clone()),
        };
        let broker = Broker::start(setup, clock, saved, outbox, log.incidental())?;
        Ok(Embedded { broker, unrouted: Vec::new(), accepted: 0, awaited: VecDeque::new() })
    }

    /// Says whether there was room for the message.
    pub fn publish(&mut self, topic: &str, payload: Bytes, delivery: PublishMode) -> bool {
        let has_room = delivery == PublishMode::AtMostOnce || self.has_room();
        self.unrouted.extend(has_room.then(|| (topic.into(), payload, delivery)));
        has_room
    }

    pub fn try_next(&mut self) -> Option<SessionEvent> {
        match std::mem::take(&mut self.accepted) {
            0 => self.broker.try_next(),
            count => Some(SessionEvent::Accepted(count)),
        }
    }

    /// Serves the clients, and says whether that has made a commit due.
    pub fn serve(&mut self, cx: &mut Context, outbox: &mut Outbox, log: &mut CommitLog) -> bool {
        while self.awaited.pop_front_if(|commit| *commit <= log.stored()).is_some() {
            self.broker.commit_ended();
        }
        if !self.has_room() {
            // The publisher may be waiting for nothing but the room that this makes.
            cx.waker().wake_by_ref();
        }
        let has_sealed =
            self.unrouted.iter().any(|(.., delivery)| *delivery == PublishMode::AtLeastOnce);
        if has_sealed {
            log.seal();
        }
        for (topic, payload, delivery) in std::mem::take(&mut self.unrouted) {
            self.accepted += usize::from(delivery != PublishMode::AtMostOnce);
            match delivery {
                PublishMode::AtMostOnce => self.broker.offer(&topic, payload, outbox),
                PublishMode::Retained => self.broker.retain(&topic, payload, outbox),
                // An earlier run left this for an external broker, or in format 1 of the store.
                PublishMode::AtLeastOnce => {
                    self.broker.publish(topic, payload, Rank::Change, outbox)
                }
            }
        }
        self.broker.serve(cx, outbox);
        self.save(log) || has_sealed
    }

    /// Makes a commit due if the broker wants one, and says so.
    pub fn save(&mut self, log: &mut CommitLog) -> bool {
        let wants_commit = self.broker.save(log.incidental());
        if wants_commit {
            log.seal();
            self.awaited.push_back(log.latest());
        }
        wants_commit
    }

    fn has_room(&self) -> bool {
        self.unrouted.len() + self.accepted < MAX_IN_FLIGHT
    }
}
