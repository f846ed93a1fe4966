//! Messages for people: when they go, and what they say. A message stands for one notification
//! or for many.
//!
//! | Priority | Goes | Takes along |
//! |---|---|---|
//! | urgent | at once | the urgent ones that wait |
//! | normal | at its [`Pacing`], outside quiet hours | the normal ones that still matter |
//! | low | once a day | the low ones from before that time |
//!
//! The running gateway's channels drive this with their queues, and a [`MessageCounter`] drives
//! it with a replay's notifications.

mod counter;
mod digest;
mod notice;
mod pace;
mod pacing;
mod routine;
mod summary;

pub use counter::MessageCounter;
pub use digest::{Digest, Subject};
pub use notice::{Notice, NoticeKind, Standing};
pub use pace::GATHER;
pub use pacing::Pacing;
pub use routine::Routine;
pub use summary::{Line, Summary, Wording};
