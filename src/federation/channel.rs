//! One link's greeting, numbering and signs of life. The broker carries the frames; this only
//! tells whether all of them came, as a broker that restarts or overflows drops some unannounced.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::message::{Head, Message, Nonce, VERSION, encode};
use crate::time::{Span, Tick};

/// The longest and the shortest time between signs of life.
pub const BEAT: Span = Span::seconds(10);
pub const QUICKEST_BEAT: Span = Span::seconds(1);
/// A frame is closed once it is this long.
const FRAME_BYTES: usize = 32 << 10;
/// The most that waits for the broker. Past it the link starts over.
pub const MAX_QUEUED_BYTES: usize = 16 << 20;

/// What has gone one way on a link since the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    /// MQTT messages, and the bytes of their payloads.
    pub frames: u64,
    pub bytes: u64,
    /// Sensors' steps and states in them.
    pub readings: u64,
}

pub(super) struct Channel {
    phase: Phase,
    nonce: Nonce,
    /// When the neighbour was last heard while the channel was open.
    pub heard: Tick,
    /// The time between signs of life, as last told to the neighbour and by it.
    pace: Span,
    peer_pace: Span,
    outbox: VecDeque<Vec<u8>>,
    /// Whether the last frame of the outbox takes more messages.
    is_filling: bool,
    pub queued_bytes: usize,
    pub sent: Traffic,
    pub received: Traffic,
}

#[derive(Clone, Copy)]
enum Phase {
    /// The broker is not connected.
    Offline,
    /// It neither calls nor answers until then.
    Resting {
        until: Tick,
    },
    Calling {
        again: Tick,
        interval: Span,
    },
    Open {
        peer: Nonce,
        next_out: u64,
        next_in: u64,
        beat: Tick,
    },
}

/// What a frame, or the passing of time, means for the link.
pub(super) enum Sign<'a> {
    Nothing,
    Opened,
    Messages(&'a [u8]),
    BeatDue,
    /// The channel must be closed. A greeting that shows so is then to be handed in again.
    Broken(Break),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Break {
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
    #[error("the link would join more than {} gateways", super::MAX_GATEWAYS)]
    Crowded,
}

impl Break {
    /// Whether trying again at once would only end the same way.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Break::Version(_) | Break::Malformed(_) | Break::Loop(_) | Break::Crowded)
    }
}

impl Channel {
    pub fn new(seed: u32) -> Channel {
        Channel {
            phase: Phase::Offline,
            nonce: Nonce(seed),
            heard: Tick::default(),
            pace: BEAT,
            peer_pace: BEAT,
            outbox: VecDeque::new(),
            is_filling: false,
            queued_bytes: 0,
            sent: Traffic::default(),
            received: Traffic::default(),
        }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open { .. })
    }

    pub fn is_offline(&self) -> bool {
        matches!(self.phase, Phase::Offline)
    }

    pub fn call(&mut self, now: Tick) {
        let interval = Span::seconds(1);
        self.phase = Phase::Calling { again: now + interval, interval };
        self.greet(None);
    }

    pub fn close(&mut self, now: Tick, cause: &Break) {
        let was_open = self.is_open();
        if was_open {
            let hash = xxhash_rust::xxh3::xxh3_64(&self.nonce.0.to_le_bytes());
            self.nonce = Nonce(hash as u32);
        }
        self.is_filling = false;
        if cause.is_refusal() {
            // What is queued lets the neighbour come to the same refusal. Links of one loop rest
            // for different times, so that all but one of them open.
            self.phase =
                Phase::Resting { until: now + Span(5000 + i64::from(self.nonce.0 % 10_000)) };
            if was_open {
                self.push(Vec::new());
            }
            return;
        }
        (self.outbox, self.queued_bytes) = Default::default();
        match cause {
            Break::Broker(_) => self.phase = Phase::Offline,
            // A neighbour that comes back calls by itself.
            Break::Goodbye | Break::Restarted => {
                self.phase = Phase::Calling { again: now + Span::seconds(1), interval: BEAT };
            }
            _ => self.call(now),
        }
    }

    pub fn receive<'a>(&mut self, now: Tick, frame: &'a [u8]) -> Sign<'a> {
        if matches!(self.phase, Phase::Offline | Phase::Resting { .. }) {
            return Sign::Nothing;
        }
        let (head, messages) = match frame.split_first() {
            None if self.is_open() => return Sign::Broken(Break::Goodbye),
            None => return Sign::Nothing,
            Some((&VERSION, rest)) => match postcard::take_from_bytes(rest) {
                Ok(read) => read,
                Err(_) => return Sign::Broken(Break::Malformed("something that is not a frame")),
            },
            Some((&version, _)) => return Sign::Broken(Break::Version(version)),
        };
        match (head, &mut self.phase) {
            (Head::Hello { nonce, .. }, Phase::Open { peer, .. }) if nonce == *peer => {
                Sign::Nothing
            }
            (Head::Hello { .. }, Phase::Open { .. }) => Sign::Broken(Break::Restarted),
            (Head::Hello { nonce, heard }, _) => {
                self.greet(Some(nonce));
                if heard != Some(self.nonce) {
                    return Sign::Nothing;
                }
                self.phase = Phase::Open { peer: nonce, next_out: 0, next_in: 0, beat: now + BEAT };
                (self.heard, self.pace, self.peer_pace) = (now, BEAT, BEAT);
                Sign::Opened
            }
            (Head::Data { nonce, number }, Phase::Open { peer, next_in, .. })
                if nonce == *peer && number >= *next_in =>
            {
                if number > *next_in {
                    return Sign::Broken(Break::Gap);
                }
                *next_in += 1;
                self.heard = now;
                Sign::Messages(messages)
            }
            (Head::Data { .. }, _) => Sign::Nothing,
        }
    }

    pub fn next_due(&self) -> Option<Tick> {
        match self.phase {
            Phase::Offline => None,
            Phase::Resting { until: due } | Phase::Calling { again: due, .. } => Some(due),
            Phase::Open { beat, .. } => Some(beat.min(self.deadline())),
        }
    }

    pub fn expect_pace(&mut self, pace: Span) {
        self.peer_pace = pace.clamp(QUICKEST_BEAT, BEAT);
    }

    /// When a silent neighbour is taken for gone.
    fn deadline(&self) -> Tick {
        self.heard + Span(self.peer_pace.0 * 7 / 2)
    }

    pub fn advance(&mut self, now: Tick, pace: Span) -> Sign<'static> {
        let deadline = self.deadline();
        match &mut self.phase {
            Phase::Resting { until } if *until <= now => self.call(now),
            Phase::Calling { again, interval } if *again <= now => {
                *interval = Span(interval.0 * 2).min(BEAT);
                *again = now + *interval;
                self.greet(None);
            }
            Phase::Open { .. } if deadline <= now => {
                return Sign::Broken(Break::Silent);
            }
            Phase::Open { .. } if self.queued_bytes > MAX_QUEUED_BYTES => {
                return Sign::Broken(Break::Congested);
            }
            Phase::Open { beat, .. } if *beat <= now || pace < self.pace => {
                (*beat, self.pace) = (now + pace, pace);
                return Sign::BeatDue;
            }
            _ => (),
        }
        Sign::Nothing
    }

    /// Queues a message if the channel is open.
    pub fn send(&mut self, message: &Message) {
        let Phase::Open { next_out, .. } = &mut self.phase else { return };
        if self.queued_bytes > MAX_QUEUED_BYTES {
            // The number that is skipped breaks the link even if the queue drains first.
            *next_out += 1;
            return self.is_filling = false;
        }
        let unfinished =
            self.outbox.pop_back_if(|last| self.is_filling && last.len() < FRAME_BYTES);
        self.queued_bytes -= unfinished.as_ref().map_or(0, Vec::len);
        let frame = unfinished.unwrap_or_else(|| {
            *next_out += 1;
            begin_frame(&Head::Data { nonce: self.nonce, number: *next_out - 1 })
        });
        self.push(encode(message, frame));
        self.is_filling = true;
        self.sent.readings += u64::from(matches!(message, Message::Report(_) | Message::Recap(_)));
    }

    pub fn next_frame(&mut self) -> Option<Vec<u8>> {
        let frame = self.outbox.pop_front()?;
        self.queued_bytes -= frame.len();
        self.sent.count(&frame);
        Some(frame)
    }

    fn greet(&mut self, heard: Option<Nonce>) {
        // Greetings that the broker does not take are not worth heaping up.
        if self.outbox.len() < 16 {
            self.push(begin_frame(&Head::Hello { nonce: self.nonce, heard }));
        }
    }

    fn push(&mut self, frame: Vec<u8>) {
        self.queued_bytes += frame.len();
        self.outbox.push_back(frame);
        self.is_filling = false;
    }
}

fn begin_frame(head: &Head) -> Vec<u8> {
    let mut frame = Vec::with_capacity(128);
    frame.push(VERSION);
    encode(head, frame)
}

impl Traffic {
    pub(super) fn count(&mut self, frame: &[u8]) {
        self.frames += 1;
        self.bytes += frame.len() as u64;
    }
}
