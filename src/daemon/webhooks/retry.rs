//! What follows a failed attempt: how long to wait, and when to give up.

use crate::time::{Span, Tick};

const LONGEST_WAIT: Span = Span::minutes(2);
const LONGEST_ASKED_WAIT: Span = Span::hours(1);
/// How often a message is offered that the server finds fault with.
const REJECTIONS: u32 = 3;
/// For how long it is offered to a server that answers with any other error.
const PATIENCE: Span = Span::hours(24);

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// No answer came, for this reason.
    Unreached(String),
    Answered {
        status: u16,
        retry_after: Option<Span>,
    },
}

/// The failures since the last success.
#[derive(Default)]
pub struct Retry {
    failures: u32,
    rejections: u32,
    /// When the server first answered with an error, and the last entry in that message.
    first_refused: Option<(Tick, u64)>,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Wait(Span),
    /// Give up on the entries up to this number.
    Drop(u64),
}

impl Retry {
    /// A message with the entries up to `through` has failed.
    pub fn failed(&mut self, now: Tick, through: u64, failure: &Failure) -> Next {
        let mut wait = Span::seconds(1 << self.failures.min(10)).min(LONGEST_WAIT);
        self.failures = self.failures.saturating_add(1);
        if let Failure::Answered { status, retry_after } = *failure {
            let (since, first) = *self.first_refused.get_or_insert((now, through));
            // A wrong token or path is not the message's fault, and someone may yet mend it.
            self.rejections += u32::from(matches!(status, 400 | 413 | 415 | 422));
            if self.rejections >= REJECTIONS || now >= since + PATIENCE {
                *self = Retry::default();
                return Next::Drop(first);
            }
            wait = wait.max(retry_after.unwrap_or_default().min(LONGEST_ASKED_WAIT));
        }
        Next::Wait(wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answered(status: u16) -> Failure {
        Failure::Answered { status, retry_after: None }
    }

    #[test]
    fn an_unreachable_server_is_tried_for_ever_and_ever_more_rarely() {
        let (mut retry, failure) = (Retry::default(), Failure::Unreached(String::new()));
        let waits = (0..10).map(|day| retry.failed(Tick(0) + Span::hours(24 * day), 1, &failure));
        let expected = [1, 2, 4, 8, 16, 32, 64, 120, 120, 120].map(Span::seconds).map(Next::Wait);
        assert_eq!(waits.collect::<Vec<_>>(), expected);
    }

    #[test]
    fn giving_up_spares_what_came_after_the_first_refusal() {
        let mut retry = Retry::default();
        let [.., second, third] = [5, 6, 7].map(|last| retry.failed(Tick(0), last, &answered(400)));
        assert_eq!((second, third), (Next::Wait(Span::seconds(2)), Next::Drop(5)));

        for hour in 0..24 {
            let next = retry.failed(Tick(0) + Span::hours(hour), 7, &answered(403));
            assert!(matches!(next, Next::Wait(_)));
        }
        assert_eq!(retry.failed(Tick(0) + PATIENCE, 9, &answered(403)), Next::Drop(7));
    }

    #[test]
    fn a_server_may_ask_for_up_to_an_hour() {
        for (asked, waited) in [(30, 30), (90_000, 3600)] {
            let busy = Failure::Answered { status: 429, retry_after: Some(Span::seconds(asked)) };
            assert_eq!(
                Retry::default().failed(Tick(0), 1, &busy),
                Next::Wait(Span::seconds(waited))
            );
        }
    }
}
