//! What a kind of channel implements, and what it is given.

use std::pin::Pin;
use std::sync::Arc;

use super::letter::Letter;
use super::retry::Failure;
use crate::profile::ChannelKind;
use crate::time::Span;

/// One way to reach one person.
pub trait Channel: Send + Sync {
    /// Takes what it needs of the letter. The future then runs on the channels' thread.
    fn send(self: Arc<Self>, letter: &Letter) -> Sending;
}

/// It ends with the server's answer, in words.
pub type Sending = Pin<Box<dyn Future<Output = Result<String, Failure>> + Send>>;

/// One of an occupant's channels, as the site has it.
pub struct Recipient {
    pub kind: ChannelKind,
    /// Tells an occupant's channels of one kind apart. It has only letters, digits, `-` and `_`.
    pub label: Option<String>,
    /// A hash of where messages go. Another address may be another person.
    pub address: u64,
    /// A hash of the other settings. When they change, a failing channel is tried again at once.
    pub settings: u64,
    /// Sets the pace. With none, each notification is sent by itself.
    pub quiet: Span,
    pub channel: Arc<dyn Channel>,
}

impl Recipient {
    /// Such as `email` or `webhook:team`.
    pub fn name(&self) -> String {
        match &self.label {
            Some(label) => format!("{}:{label}", self.kind.name()),
            None => self.kind.name().to_owned(),
        }
    }
}
