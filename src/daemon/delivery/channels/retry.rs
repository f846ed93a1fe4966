//! What follows a failed attempt: how long to wait, and when to give up.

use crate::backoff::Backoff;
use crate::time::{Span, Tick};

const FIRST_WAIT: Span = Span::seconds(1);
const LONGEST_WAIT: Span = Span::minutes(2);
const LONGEST_ASKED_WAIT: Span = Span::hours(1);
/// A message is dropped after the server has rejected it this many times.
const REJECTIONS: u32 = 3;
/// A message is dropped when the server has answered with other errors for this long.
const PATIENCE: Span = Span::hours(24);

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub kind: FailureKind,
    /// In words, without any part of the address.
    pub cause: String,
    /// All that the server said, for a test message only.
    pub answer: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    /// No answer came.
    Unreached,
    /// The server finds fault with the message itself.
    Rejected,
    /// The server will never take the message, and says so.
    Final,
    /// Any other error, such as a wrong token, which someone may yet mend.
    Refused { retry_after: Option<Span> },
}

impl Failure {
    pub fn unreached(cause: impl ToString) -> Failure {
        Failure { kind: FailureKind::Unreached, cause: cause.to_string(), answer: None }
    }
}

/// The failures since the last success.
pub struct Retry {
    backoff: Backoff,
    rejections: u32,
    /// When the server first answered with an error, and the last notification in that message.
    first_refused: Option<(Tick, u64)>,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Wait(Span),
    /// Give up on the notifications up to this number.
    Drop(u64),
}

impl Default for Retry {
    fn default() -> Retry {
        let backoff = Backoff::new(FIRST_WAIT.to_std(), LONGEST_WAIT.to_std());
        Retry { backoff, rejections: 0, first_refused: None }
    }
}

impl Retry {
    /// A message with the notifications up to `through` has failed.
    pub fn failed(&mut self, now: Tick, through: u64, kind: FailureKind) -> Next {
        let mut wait = Span(self.backoff.next_delay().as_millis() as i64);
        match kind {
            FailureKind::Unreached => return Next::Wait(wait),
            FailureKind::Final => {
                *self = Retry::default();
                return Next::Drop(through);
            }
            FailureKind::Rejected => self.rejections += 1,
            FailureKind::Refused { retry_after } => {
                wait = wait.max(retry_after.unwrap_or_default().min(LONGEST_ASKED_WAIT));
            }
        }
        let (since, first) = *self.first_refused.get_or_insert((now, through));
        if self.rejections >= REJECTIONS || now >= since + PATIENCE {
            *self = Retry::default();
            return Next::Drop(first);
        }
        Next::Wait(wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REFUSED: FailureKind = FailureKind::Refused { retry_after: None };

    #[test]
    fn an_unreachable_server_is_tried_for_ever_and_ever_more_rarely() {
        let (mut retry, failure) = (Retry::default(), FailureKind::Unreached);
        let waits = (0..10).map(|day| retry.failed(Tick(0) + Span::hours(24 * day), 1, failure));
        let expected = [1, 2, 4, 8, 16, 32, 64, 120, 120, 120].map(Span::seconds).map(Next::Wait);
        assert_eq!(waits.collect::<Vec<_>>(), expected);
    }

    #[test]
    fn giving_up_spares_what_came_after_the_first_refusal() {
        let mut retry = Retry::default();
        let [.., second, third] =
            [5, 6, 7].map(|last| retry.failed(Tick(0), last, FailureKind::Rejected));
        assert_eq!((second, third), (Next::Wait(Span::seconds(2)), Next::Drop(5)));

        for hour in 0..24 {
            let next = retry.failed(Tick(0) + Span::hours(hour), 7, REFUSED);
            assert!(matches!(next, Next::Wait(_)));
        }
        assert_eq!(retry.failed(Tick(0) + PATIENCE, 9, REFUSED), Next::Drop(7));
    }

    #[test]
    fn a_server_may_ask_for_up_to_an_hour() {
        for (asked, waited) in [(30, 30), (90_000, 3600)] {
            let busy = FailureKind::Refused { retry_after: Some(Span::seconds(asked)) };
            assert_eq!(
                Retry::default().failed(Tick(0), 1, busy),
                Next::Wait(Span::seconds(waited))
            );
        }
    }
}
