//! The service as the portal uses it.
//!
//! The portal's handle asks as [`Asker::Visitor`], who may have nothing. A session or a link makes
//! one call its occupant's, and is checked within that call, so nothing can change in between.

mod denial;
mod invitations;
mod links;
mod past;
mod visit;

pub use denial::Denial;
pub use invitations::{Invited, Invitee};
pub use links::{LinkAction, LinkState};
pub(in crate::daemon) use visit::Visit;

use super::Service;
use crate::config::Config;
use crate::event::Name;
use crate::log::{Entry, What};
use crate::site::Request;

impl Service<'_> {
    /// For what the portal shows to anyone, such as its texts.
    pub fn portal_config(&self) -> &Config {
        self.parts.site.config()
    }

    /// Carries out a request of the occupant who is asking, within the quota that MQTT shares.
    fn request_within_quota(&mut self, occupant: &Name, request: &Request) -> Result<(), Denial> {
        let bytes = if let Request::Put { text, .. } = request { text.len() } else { 0 };
        if !self.parts.site.admit_request(self.now, occupant, Some(request), bytes) {
            return Err(Denial::TooOften);
        }
        Ok(self.request(request)?)
    }

    fn log_portal_change(&mut self, occupant: &Name, action: &'static str, text: &str) {
        let entry = Entry::new(self.now.wall, What::Change, &format!("{occupant} {text}."));
        self.log(entry.occupant(occupant).with("action", action));
    }
}
