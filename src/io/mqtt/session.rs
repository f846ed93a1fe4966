//! One connection after another.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, sleep, timeout};

use super::dial::{Dialled, dial};
use super::protocol::{HEARTBEAT, Protocol, no_answer};
use super::{Options, PublishMode, Receipt, SessionEvent, topic};
use crate::backoff::Backoff;

type Dialling = Pin<Box<dyn Future<Output = io::Result<Dialled>> + Send>>;

pub struct Session {
    options: Options,
    backoff: Backoff,
    state: State,
}

enum State {
    Dialling(Dialling),
    Open(Box<Protocol>),
}

impl Session {
    pub fn new(options: Options) -> Session {
        let backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
        Session { state: State::dialling(&options, Duration::ZERO), options, backoff }
    }

    /// Drives the connection until something happens.
    pub async fn next(&mut self) -> SessionEvent {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    /// Waits for a connection with its subscriptions, and discards what happens until then.
    pub async fn ready(&mut self) {
        while !self.open().is_some_and(|open| open.is_subscribed()) {
            self.next().await;
        }
    }

    /// Waits until all that was published has been written, or the connection has broken. This is
    /// all that a client which only publishes needs to call; it discards events.
    pub async fn flush(&mut self) {
        poll_fn(|cx| {
            while self.poll_next(cx).is_ready() {}
            match self.open() {
                Some(open) if open.has_unwritten() => Poll::Pending,
                _ => Poll::Ready(()),
            }
        })
        .await;
    }

    pub fn poll_next(&mut self, cx: &mut Context) -> Poll<SessionEvent> {
        loop {
            let outcome = match &mut self.state {
                State::Open(open) => ready!(open.poll_next(cx, &self.options)),
                State::Dialling(dialling) => {
                    match ready!(dialling.as_mut().poll(cx)).and_then(Protocol::new) {
                        Ok(protocol) => {
                            self.state = State::Open(Box::new(protocol));
                            continue;
                        }
                        Err(error) => Err(error),
                    }
                }
            };
            return Poll::Ready(outcome.unwrap_or_else(|error| self.fail(&error)));
        }
    }

    /// The next event among the bytes already read.
    pub fn try_next(&mut self) -> Option<SessionEvent> {
        let State::Open(open) = &mut self.state else { return None };
        open.buffered(&self.options).unwrap_or_else(|error| Some(self.fail(&error)))
    }

    /// Whether the session is connected and the broker is keeping up with what it is sent.
    pub fn has_room(&self) -> bool {
        matches!(&self.state, State::Open(open) if open.has_room())
    }

    /// Queues a message, and says whether it could: see [`Session::has_room`].
    pub fn publish(
        &mut self,
        topic: &str,
        payload: impl Into<Bytes>,
        delivery: PublishMode,
    ) -> bool {
        let payload = payload.into();
        let possible = self.has_room() && topic::is_publishable(topic, &payload);
        let Some(open) = self.open().filter(|_| possible) else { return false };
        open.publish(topic, payload, delivery);
        true
    }

    /// Acknowledges a message of the present connection.
    pub fn ack(&mut self, receipt: Receipt) {
        if let Some(open) = self.open() {
            open.ack(receipt);
        }
    }

    /// Returns whether the broker has been silent since an earlier call with `ask`.
    pub fn check_pulse(&mut self, ask: bool) -> bool {
        self.open().is_some_and(|open| open.check_pulse(ask))
    }

    /// Whether the broker might give a new message the packet id of a recent one.
    pub fn reuses_ids(&self) -> bool {
        !matches!(&self.state, State::Open(open) if open.counts_ids())
    }

    /// Changes the subscriptions. If there is a connection, [`SessionEvent::Subscribed`] follows new ones.
    pub fn resubscribe(&mut self, filters: Vec<String>) {
        let Options { subscriptions, unwanted, .. } = &mut self.options;
        let (earlier, wanted) =
            (BTreeSet::from_iter(&*subscriptions), BTreeSet::from_iter(&filters));
        let added = wanted.difference(&earlier).copied().cloned().collect();
        let removed: Vec<_> = earlier.difference(&wanted).copied().cloned().collect();
        if let State::Open(open) = &mut self.state
            && open.is_connected()
        {
            open.subscribe(added, &removed);
        }
        unwanted.retain(|filter| !wanted.contains(filter));
        unwanted.extend(removed);
        *subscriptions = filters;
    }

    /// Keeps small amounts of input from waking the thread, until the session is next driven.
    pub fn let_gather(&mut self) {
        if let Some(open) = self.open() {
            open.let_gather();
        }
    }

    /// Dials again at once, for a caller that knows the cause of the last break and has removed it.
    pub fn redial(&mut self) {
        if let State::Dialling(_) = self.state {
            *self = Session::new(self.options.clone());
        }
    }

    /// Says goodbye, so that the broker does not publish the will, and returns the last
    /// confirmations. Unread messages are discarded unacknowledged.
    pub async fn close(mut self) -> Vec<SessionEvent> {
        let mut last = Vec::new();
        if let Some(open) = self.open() {
            open.disconnect();
            // Closing a socket with unread bytes resets it, which could overtake the goodbye.
            let hung_up = async {
                loop {
                    match self.next().await {
                        SessionEvent::Down(_) => break,
                        event @ (SessionEvent::Accepted(_) | SessionEvent::Confirmed(_)) => {
                            last.push(event)
                        }
                        _ => {}
                    }
                }
            };
            timeout(Duration::from_secs(1), hung_up).await.ok();
        }
        last
    }

    fn open(&mut self) -> Option<&mut Protocol> {
        match &mut self.state {
            State::Open(open) if open.is_connected() => Some(open),
            _ => None,
        }
    }

    fn fail(&mut self, error: &io::Error) -> SessionEvent {
        let delay = self.backoff.failed(Instant::now().into_std());
        self.state = State::dialling(&self.options, delay);
        SessionEvent::Down(error.to_string())
    }
}

impl State {
    fn dialling(options: &Options, delay: Duration) -> State {
        let options = options.clone();
        State::Dialling(Box::pin(async move {
            if !delay.is_zero() {
                sleep(delay).await;
            }
            timeout(HEARTBEAT, dial(options)).await.unwrap_or_else(|_| Err(no_answer()))
        }))
    }
}
