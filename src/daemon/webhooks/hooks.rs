//! The loop's side of the webhooks. Without any, there is no thread and no client.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use tokio::runtime;
use tokio::sync::{oneshot, watch};

use super::WebhookReport;
use super::sender::{Common, Sender, label};
use crate::config::{Config, Webhook};
use crate::daemon::courier::{Courier, Lane};
use crate::event::Name;
use crate::gateway::Notification;

/// What the name of a lane begins with; the occupant follows. It is part of the stored format.
const LANES: &str = "webhook/";
/// Threads that look up host names, each of which blocks while the network is down.
const RESOLVERS: usize = 8;

#[derive(Default)]
pub struct Hooks {
    by_occupant: BTreeMap<Name, Hook>,
    thread: Option<Thread>,
}

struct Hook {
    lane_name: String,
    /// Only to count what waits.
    lane: Lane,
    settings: watch::Sender<Arc<Webhook>>,
    report: watch::Receiver<WebhookReport>,
}

/// Keeps handshakes and summaries off the loop. It ends when this is dropped.
struct Thread {
    runtime: runtime::Handle,
    common: Arc<Common>,
    _stop: oneshot::Sender<()>,
}

impl Hooks {
    /// Starts, changes and ends webhooks. What waits for an occupant goes to their new URL.
    pub fn configure(&mut self, config: &Config, courier: &mut Courier) {
        self.by_occupant.retain(|occupant, _| config.webhooks.contains_key(occupant));
        for name in courier.lane_names() {
            if let Some(owner) = name.strip_prefix(LANES)
                && !config.webhooks.contains_key(owner)
                && let count @ 1.. = courier.lane(&name).retire(u64::MAX)
            {
                tracing::warn!("{owner} has no webhook now; dropped {count} that waited for it");
            }
        }
        for (occupant, webhook) in &config.webhooks {
            if let Some(hook) = self.by_occupant.get(occupant) {
                hook.settings
                    .send_if_modified(|old| std::mem::replace(old, webhook.clone()) != *webhook);
                continue;
            }
            let lane_name = format!("{LANES}{occupant}");
            let ((settings, given), (reporter, report)) =
                (watch::channel(webhook.clone()), watch::channel(WebhookReport::default()));
            match self.thread() {
                Ok(thread) => {
                    let (lane, gateway) = (courier.lane(&lane_name), config.gateway.clone());
                    let common = thread.common.clone();
                    let sender = Sender::new(occupant.clone(), gateway, lane, common, reporter);
                    thread.runtime.spawn(sender.run(given));
                }
                Err(error) => {
                    tracing::error!("cannot start the webhook of {occupant}: {error}");
                    reporter.send_modify(|report| report.error = Some(error.to_string()));
                }
            }
            let lane = courier.lane(&lane_name);
            self.by_occupant.insert(occupant.clone(), Hook { lane_name, lane, settings, report });
        }
        if self.by_occupant.is_empty() {
            self.thread = None;
        }
    }

    /// Puts a notification, as `json`, in its occupant's lane, if they have a webhook.
    pub fn send(&self, notification: &Notification, json: &[u8], courier: &mut Courier) {
        if !self.by_occupant.is_empty()
            && let Some(hook) = self.by_occupant.get(notification.profile.occupant())
        {
            courier.send_on(&hook.lane_name, &label(notification), json);
        }
    }

    pub fn reports(&self) -> BTreeMap<Name, WebhookReport> {
        let report = |hook: &Hook| WebhookReport {
            waiting: hook.lane.waiting(),
            ..hook.report.borrow().clone()
        };
        self.by_occupant.iter().map(|(occupant, hook)| (occupant.clone(), report(hook))).collect()
    }

    fn thread(&mut self) -> io::Result<&Thread> {
        let thread = self.thread.take().map_or_else(Thread::start, Ok)?;
        Ok(self.thread.insert(thread))
    }
}

impl Thread {
    fn start() -> io::Result<Thread> {
        let (hand_over, handed) = std::sync::mpsc::channel();
        let (_stop, stopped) = oneshot::channel::<()>();
        std::thread::Builder::new().name("webhooks".to_owned()).spawn(move || {
            let mut builder = runtime::Builder::new_current_thread();
            match builder.enable_all().max_blocking_threads(RESOLVERS).build() {
                Ok(runtime) => {
                    _ = hand_over.send(Ok(runtime.handle().clone()));
                    _ = runtime.block_on(stopped);
                    runtime.shutdown_background();
                }
                Err(error) => _ = hand_over.send(Err(error)),
            }
        })?;
        let runtime = handed.recv().map_err(io::Error::other)??;
        Ok(Thread { runtime, common: Arc::default(), _stop })
    }
}
