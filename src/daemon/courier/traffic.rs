//! What the courier does while the loop waits.

use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::timeout;

use super::line::Notice;
use super::{Courier, Input, MAIN_LANE, Report};
use crate::event::printable;
use crate::io::mqtt::{Event, MAX_MESSAGE_BYTES};
use crate::io::store::Operation;

const MAX_PARKED_BYTES: usize = 4 << 20;
/// How long a write may wait for a commit to ride on, where losing it could drop a reading or
/// ring a phone twice.
const SOON: Duration = Duration::from_millis(100);

impl Courier {
    /// Input that has already arrived.
    pub fn try_next(&mut self) -> Option<Input> {
        loop {
            let event = match self.unpark() {
                Some(event) => Some(event),
                None if self.scribe.is_swamped() => return None,
                None => self.line.try_next().map(|notice| self.sort(notice))?,
            };
            if let Some(input) = event.and_then(|event| self.admit(event)) {
                return Some(input);
            }
        }
    }

    pub(super) fn poll_next(&mut self, cx: &mut Context) -> Poll<Input> {
        loop {
            self.poll_store(cx);
            if let Some(input) = self.try_next() {
                return Poll::Ready(input);
            }
            // What `try_next` took in may have made room to publish, or a write due.
            self.poll_store(cx);
            if self.scribe.is_swamped() {
                return Poll::Pending;
            }
            match self.line.poll_next(cx) {
                Poll::Ready(notice) => {
                    if let Some(input) = self.sort(notice).and_then(|event| self.admit(event)) {
                        return Poll::Ready(input);
                    }
                }
                Poll::Pending => return Poll::Pending,
            }
        }
    }

    fn poll_store(&mut self, cx: &mut Context) {
        if self.lanes.poll_retired(cx, self.scribe.batch()) {
            self.scribe.write_within(SOON);
        }
        loop {
            self.advance();
            match self.scribe.poll(cx) {
                Poll::Ready(Some(health)) => self.report.store = health,
                Poll::Ready(None) => {}
                Poll::Pending => break,
            }
        }
    }

    /// Starts the write that is due, and lets out whatever the finished ones have made safe.
    pub(super) fn advance(&mut self) {
        let is_flood = self.flood.is_on() && !self.receipts.are_awaited();
        // A sender that waits for acknowledgements would only be slowed down by a pause.
        if self.scribe.is_due() && !(is_flood && self.scribe.puts_off()) {
            self.wrap_up();
            self.scribe.write();
        }
        let safe = self.scribe.safe();
        self.receipts.acknowledge(safe.commit, |receipt| self.line.ack(receipt));
        self.lanes.release(safe.number);
        if self.report.connected {
            self.outbox.publish(safe.number, &mut self.line);
        }
    }

    /// Adds what rides on every commit.
    fn wrap_up(&mut self) {
        if let Some(through) = self.outbox.take_retired() {
            self.scribe.batch().push(Operation::Retire { lane: MAIN_LANE, through });
        }
        if let Some(receipts) = self.receipts.for_commit(self.scribe.has_effects()) {
            self.scribe.put("receipts", &receipts);
        }
        let dropped = self.report.dropped;
        if dropped != self.known_drops {
            // Once for each doubling, so that a long outage does not fill the log.
            if Some(dropped.ilog2()) != self.known_drops.checked_ilog2() || !self.logged_drops {
                tracing::error!("the oldest waiting messages are being dropped: {dropped} in all");
            }
            (self.known_drops, self.logged_drops) = (dropped, true);
            self.scribe.put("dropped", &dropped);
        }
    }

    /// Handles what is no input, and parks what must wait.
    fn sort(&mut self, notice: Notice) -> Option<Event> {
        match notice {
            Notice::Event(Event::Accepted(count)) => {
                self.report.delivered += self.outbox.accepted(count);
            }
            Notice::Event(Event::Confirmed(count)) => {
                if self.receipts.confirmed(count) && self.line.reuses_ids() {
                    self.scribe.write_within(SOON);
                }
            }
            Notice::Event(event) if self.parked.is_empty() && !self.is_congested() => {
                return Some(event);
            }
            Notice::Event(event) => {
                self.parked_bytes += weight(&event);
                self.parked.push_back(event);
            }
            Notice::Save { mut changes, at_once } => {
                self.scribe.batch().take(&mut changes);
                if at_once {
                    self.scribe.write_within(Duration::ZERO);
                }
            }
            Notice::Dropped(count) => self.report.dropped += count,
        }
        None
    }

    fn is_congested(&self) -> bool {
        self.report.connected && self.outbox.is_congested()
    }

    fn unpark(&mut self) -> Option<Event> {
        // The next connection must not begin before the end of this one has been dealt with.
        let ended = matches!(self.parked.back()?, Event::Down(_));
        let event = self.parked.pop_front_if(|_| {
            ended || self.parked_bytes > MAX_PARKED_BYTES || !self.outbox.is_congested()
        })?;
        self.parked_bytes -= weight(&event);
        if self.parked.is_empty() {
            self.parked.shrink_to(64);
        }
        Some(event)
    }

    fn admit(&mut self, event: Event) -> Option<Input> {
        match event {
            Event::Message(message, receipt) => {
                if receipt.is_none_or(|r| self.receipts.is_new(r, &message.topic, &message.payload))
                {
                    self.report.received += 1;
                    return Some(Input::Message(message));
                }
                self.report.redelivered += 1;
                self.receipts.seal_last(self.scribe.latest());
            }
            Event::Oversized(topic, receipt) => {
                self.report.oversized += 1;
                if self.report.oversized.is_power_of_two() {
                    let topic = printable(&topic[..topic.floor_char_boundary(200)]);
                    tracing::warn!(
                        "skipped a message of over {MAX_MESSAGE_BYTES} bytes on {topic}"
                    );
                }
                if let Some(receipt) = receipt {
                    self.receipts.is_new(receipt, &topic, &[]);
                    self.receipts.seal_last(self.scribe.latest());
                }
            }
            Event::Connected { resumed: true } => {}
            Event::Connected { resumed: false } | Event::CaughtUp => {
                if self.receipts.forget_inherited() {
                    self.scribe.write_within(SOON);
                }
            }
            Event::Subscribed { refused } => return self.subscribed(refused),
            Event::Down(reason) => return self.down(reason),
            Event::Accepted(_) | Event::Confirmed(_) => {}
            Event::GrantedQos0(_) | Event::BacklogTaken => {}
        }
        None
    }

    fn subscribed(&mut self, refused: Vec<String>) -> Option<Input> {
        for filter in &refused {
            tracing::error!("the broker refused the subscription to {filter}; check its ACL");
        }
        self.report.refused_subscriptions.extend(refused);
        if std::mem::replace(&mut self.report.connected, true) {
            return None;
        }
        self.report.connections += 1;
        self.report.error = None;
        match self.report.embedded {
            true => tracing::info!("the embedded broker is listening at {}", self.report.broker),
            false => tracing::info!("connected to {}", self.report.broker),
        }
        Some(Input::Ready)
    }

    fn down(&mut self, reason: String) -> Option<Input> {
        if self.report.error.as_ref() != Some(&reason) {
            let broker = &self.report.broker;
            tracing::warn!("no connection to {broker}: {}; trying again", printable(&reason));
        }
        self.report.error = Some(reason);
        self.report.refused_subscriptions.clear();
        self.receipts.disconnected();
        self.outbox.rewind();
        std::mem::take(&mut self.report.connected).then_some(Input::Down)
    }

    /// Goes on without taking input until all is stored and accepted, or the time is up.
    pub async fn drain(&mut self, patience: Duration) {
        let drained = poll_fn(|cx| {
            loop {
                self.poll_store(cx);
                let sent = !self.report.connected || self.line.has_taken(&self.outbox);
                if sent && self.scribe.is_idle() {
                    return Poll::Ready(());
                }
                match std::task::ready!(self.line.poll_next(cx)) {
                    // Unacknowledged, these come again in the next run.
                    Notice::Event(Event::Message(..) | Event::Oversized(..)) => {}
                    Notice::Event(Event::Down(reason)) => drop(self.down(reason)),
                    notice => drop(self.sort(notice)),
                }
            }
        });
        timeout(patience, drained).await.ok();
    }

    pub(super) async fn finish(mut self) -> Report {
        for notice in self.line.close().await {
            self.sort(notice);
        }
        self.wrap_up();
        let report = self.report();
        Report { store: self.scribe.close().await, connected: false, ..report }
    }
}

fn weight(event: &Event) -> usize {
    size_of::<Event>()
        + match event {
            Event::Message(message, _) => message.topic.len() + message.payload.len(),
            Event::Oversized(topic, _) => topic.len(),
            _ => 0,
        }
}
