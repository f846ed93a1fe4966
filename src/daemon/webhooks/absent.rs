//! In place of `hooks` in a build without webhooks, whose configuration can name none.

use std::collections::BTreeMap;

use super::WebhookReport;
use crate::config::Config;
use crate::daemon::courier::Courier;
use crate::event::Name;
use crate::gateway::Notification;

#[derive(Default)]
pub struct Hooks {}

impl Hooks {
    pub fn configure(&mut self, _: &Config, _: &mut Courier) {}

    pub fn send(&self, _: &Notification, _: &[u8], _: &mut Courier) {}

    pub fn reports(&self) -> BTreeMap<Name, WebhookReport> {
        BTreeMap::new()
    }
}
