//! One link's handshake, frame numbers and heartbeats.
//!
//! The broker carries the frames. A broker that restarts or overflows drops some without notice,
//! so a connection checks that all of them came, and is closed if not.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::settings::MAX_GATEWAYS;
use super::wire::{Header, Message, Nonce, VERSION, encode};
use crate::time::{Span, Tick};

/// The longest and the shortest time between heartbeats.
pub const LONGEST_HEARTBEAT: Span = Span::seconds(10);
pub const SHORTEST_HEARTBEAT: Span = Span::seconds(1);
/// A frame is closed once it is this long.
const FRAME_BYTES: usize = 32 << 10;
/// The most that waits for the broker. Past it the link starts over.
const MAX_QUEUED_BYTES: usize = 16 << 20;

/// What has gone one way on a link since the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    /// MQTT messages, and the bytes of their payloads.
    pub frames: u64,
    pub bytes: u64,
    /// The reports and snapshots in them.
    pub readings: u64,
}

pub(super) struct Connection {
    phase: Phase,
    nonce: Nonce,
    /// When the last frame came while the connection was open.
    last_heard: Tick,
    /// The time between heartbeats, as this side and the neighbour last announced it.
    heartbeat_interval: Span,
    peer_interval: Span,
    outbox: VecDeque<Vec<u8>>,
    /// Whether the last frame of the outbox takes more messages.
    is_filling: bool,
    queued_bytes: usize,
    sent: Traffic,
    received: Traffic,
}

#[derive(Clone, Copy)]
enum Phase {
    /// The broker is not connected.
    Offline,
    /// After a refusal, it neither sends nor answers a hello until then.
    BackingOff {
        until: Tick,
    },
    /// It repeats its hello at growing intervals.
    Handshaking {
        again: Tick,
        interval: Span,
    },
    Open {
        peer: Nonce,
        next_out: u64,
        next_in: u64,
        next_heartbeat: Tick,
    },
}

/// What a frame, or the passing of time, means for the link.
pub(super) enum Event<'a> {
    Nothing,
    Opened,
    Messages(&'a [u8]),
    HeartbeatDue,
    /// The connection must be closed.
    Broken(CloseReason),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum CloseReason {
    #[error("{0}")]
    Broker(String),
    #[error("it has disconnected")]
    Goodbye,
    #[error("it has started the link over")]
    Restarted,
    #[error("it has gone silent")]
    Silent,
    #[error("the broker has lost messages")]
    Gap,
    #[error("the broker does not keep up")]
    Congested,
    #[error("it speaks link format {0} and this gateway format {VERSION}; upgrade the older one")]
    Version(u8),
    #[error("it has sent {0}")]
    Malformed(&'static str),
    #[error(
        "the link would close a loop, as {0} is on both sides of it; remove one link of the loop \
         (or, if two gateways are called {0}, give one another id)"
    )]
    Loop(String),
    #[error("the link would join more than {} gateways", MAX_GATEWAYS)]
    TooManyGateways,
}

impl CloseReason {
    /// Whether trying again at once would only end the same way.
    pub fn is_refusal(&self) -> bool {
        matches!(
            self,
            CloseReason::Version(_)
                | CloseReason::Malformed(_)
                | CloseReason::Loop(_)
                | CloseReason::TooManyGateways
        )
    }
}

impl Connection {
    pub fn new(seed: u32) -> Connection {
        Connection {
            phase: Phase::Offline,
            nonce: Nonce(seed),
            last_heard: Tick::default(),
            heartbeat_interval: LONGEST_HEARTBEAT,
            peer_interval: LONGEST_HEARTBEAT,
            outbox: VecDeque::new(),
            is_filling: false,
            queued_bytes: 0,
            sent: Traffic::default(),
            received: Traffic::default(),
        }
    }

    pub fn last_heard(&self) -> Tick {
        self.last_heard
    }

    pub fn queued_bytes(&self) -> usize {
        self.queued_bytes
    }

    pub fn sent(&self) -> Traffic {
        self.sent
    }

    pub fn received(&self) -> Traffic {
        self.received
    }

    pub fn count_frame(&mut self, frame: &[u8]) {
        self.received.count(frame);
    }

    pub fn count_reading(&mut self) {
        self.received.readings += 1;
    }

    fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open { .. })
    }

    pub fn is_offline(&self) -> bool {
        matches!(self.phase, Phase::Offline)
    }

    /// Starts the handshake.
    pub fn start(&mut self, now: Tick) {
        let interval = Span::seconds(1);
        self.phase = Phase::Handshaking { again: now + interval, interval };
        self.send_hello(None);
    }

    pub fn close(&mut self, now: Tick, reason: &CloseReason) {
        let was_open = self.is_open();
        if was_open {
            let hash = xxhash_rust::xxh3::xxh3_64(&self.nonce.0.to_le_bytes());
            self.nonce = Nonce(hash as u32);
        }
        self.is_filling = false;
        if reason.is_refusal() {
            // The queued frames still go out, so that the neighbour refuses for the same reason. The
            // links of a loop back off for different times, so that all but one of them open.
            self.phase =
                Phase::BackingOff { until: now + Span(5000 + i64::from(self.nonce.0 % 10_000)) };
            if was_open {
                self.push(Vec::new());
            }
            return;
        }
        (self.outbox, self.queued_bytes) = Default::default();
        match reason {
            CloseReason::Broker(_) => self.phase = Phase::Offline,
            // A neighbour that comes back sends a hello by itself.
            CloseReason::Goodbye | CloseReason::Restarted => {
                self.phase = Phase::Handshaking {
                    again: now + Span::seconds(1),
                    interval: LONGEST_HEARTBEAT,
                };
            }
            _ => self.start(now),
        }
    }

    pub fn receive<'a>(&mut self, now: Tick, frame: &'a [u8]) -> Event<'a> {
        if matches!(self.phase, Phase::Offline | Phase::BackingOff { .. }) {
            return Event::Nothing;
        }
        let (header, messages) = match frame.split_first() {
            None if self.is_open() => return Event::Broken(CloseReason::Goodbye),
            None => return Event::Nothing,
            Some((&VERSION, rest)) => match postcard::take_from_bytes(rest) {
                Ok(read) => read,
                Err(_) => {
                    return Event::Broken(CloseReason::Malformed("something that is not a frame"));
                }
            },
            Some((&version, _)) => return Event::Broken(CloseReason::Version(version)),
        };
        match (header, &mut self.phase) {
            (Header::Hello { nonce, .. }, Phase::Open { peer, .. }) if nonce == *peer => {
                Event::Nothing
            }
            (Header::Hello { .. }, Phase::Open { .. }) => Event::Broken(CloseReason::Restarted),
            (Header::Hello { nonce, echo }, _) => {
                self.send_hello(Some(nonce));
                if echo != Some(self.nonce) {
                    return Event::Nothing;
                }
                self.phase = Phase::Open {
                    peer: nonce,
                    next_out: 0,
                    next_in: 0,
                    next_heartbeat: now + LONGEST_HEARTBEAT,
                };
                (self.last_heard, self.heartbeat_interval, self.peer_interval) =
                    (now, LONGEST_HEARTBEAT, LONGEST_HEARTBEAT);
                Event::Opened
            }
            (Header::Data { nonce, number }, Phase::Open { peer, next_in, .. })
                if nonce == *peer && number >= *next_in =>
            {
                if number > *next_in {
                    return Event::Broken(CloseReason::Gap);
                }
                *next_in += 1;
                self.last_heard = now;
                Event::Messages(messages)
            }
            (Header::Data { .. }, _) => Event::Nothing,
        }
    }

    pub fn next_due(&self) -> Option<Tick> {
        match self.phase {
            Phase::Offline => None,
            Phase::BackingOff { until: due } | Phase::Handshaking { again: due, .. } => Some(due),
            Phase::Open { next_heartbeat, .. } => Some(next_heartbeat.min(self.deadline())),
        }
    }

    pub fn set_peer_interval(&mut self, heartbeat_interval: Span) {
        self.peer_interval = heartbeat_interval.clamp(SHORTEST_HEARTBEAT, LONGEST_HEARTBEAT);
    }

    /// When a silent neighbour is taken for gone.
    fn deadline(&self) -> Tick {
        self.last_heard + Span(self.peer_interval.0 * 7 / 2)
    }

    pub fn advance(&mut self, now: Tick, heartbeat_interval: Span) -> Event<'static> {
        let deadline = self.deadline();
        match &mut self.phase {
            Phase::BackingOff { until } if *until <= now => self.start(now),
            Phase::Handshaking { again, interval } if *again <= now => {
                *interval = Span(interval.0 * 2).min(LONGEST_HEARTBEAT);
                *again = now + *interval;
                self.send_hello(None);
            }
            Phase::Open { .. } if deadline <= now => {
                return Event::Broken(CloseReason::Silent);
            }
            Phase::Open { .. } if self.queued_bytes > MAX_QUEUED_BYTES => {
                return Event::Broken(CloseReason::Congested);
            }
            Phase::Open { next_heartbeat, .. }
                if *next_heartbeat <= now || heartbeat_interval < self.heartbeat_interval =>
            {
                (*next_heartbeat, self.heartbeat_interval) =
                    (now + heartbeat_interval, heartbeat_interval);
                return Event::HeartbeatDue;
            }
            _ => (),
        }
        Event::Nothing
    }

    /// Queues a message if the connection is open.
    pub fn send(&mut self, message: &Message) {
        let Phase::Open { next_out, .. } = &mut self.phase else { return };
        if self.queued_bytes > MAX_QUEUED_BYTES {
            // Skipping a number makes the neighbour reopen the link, even if the queue drains.
            *next_out += 1;
            return self.is_filling = false;
        }
        let unfinished =
            self.outbox.pop_back_if(|last| self.is_filling && last.len() < FRAME_BYTES);
        self.queued_bytes -= unfinished.as_ref().map_or(0, Vec::len);
        let frame = unfinished.unwrap_or_else(|| {
            *next_out += 1;
            begin_frame(&Header::Data { nonce: self.nonce, number: *next_out - 1 })
        });
        self.push(encode(message, frame));
        self.is_filling = true;
        self.sent.readings +=
            u64::from(matches!(message, Message::Report(_) | Message::Snapshot(_)));
    }

    pub fn next_frame(&mut self) -> Option<Vec<u8>> {
        let frame = self.outbox.pop_front()?;
        self.queued_bytes -= frame.len();
        self.sent.count(&frame);
        Some(frame)
    }

    fn send_hello(&mut self, echo: Option<Nonce>) {
        // Hellos must not pile up while the broker takes none.
        if self.outbox.len() < 16 {
            self.push(begin_frame(&Header::Hello { nonce: self.nonce, echo }));
        }
    }

    fn push(&mut self, frame: Vec<u8>) {
        self.queued_bytes += frame.len();
        self.outbox.push_back(frame);
        self.is_filling = false;
    }
}

fn begin_frame(header: &Header) -> Vec<u8> {
    let mut frame = Vec::with_capacity(128);
    frame.push(VERSION);
    encode(header, frame)
}

impl Traffic {
    fn count(&mut self, frame: &[u8]) {
        self.frames += 1;
        self.bytes += frame.len() as u64;
    }
}
