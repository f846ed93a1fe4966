//! Pinging an outside monitor, which raises the alarm when the pings stop.
//!
//! The loop asks for each ping, so one that hangs sends none. A thread of its own makes the request.

use std::io;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use reqwest::Client;
use reqwest::header::CONNECTION;
use url::Url;

use crate::config::HeartbeatSettings;
use crate::io::http;
use crate::time::{Span, Tick};

const TIMEOUT: Duration = Duration::from_secs(10);
/// A ping that has failed is repeated this soon, so that one lost packet wakes nobody.
const RETRY_AFTER: Span = Span::seconds(5);
/// So many failures in a row are a trouble.
const TROUBLE_AFTER: u32 = 3;
/// A round of chores may come a little less than a second after the last.
const SLACK: Span = Span(500);

#[derive(Default)]
pub(super) struct Heartbeat {
    settings: Option<HeartbeatSettings>,
    pinger: Option<Pinger>,
    last_ping: Option<Tick>,
    /// The failures since the last success, and the cause of the latest.
    failures: Option<(u32, String)>,
}

/// The thread ends when this is dropped.
struct Pinger {
    requests: Sender<()>,
    outcomes: Receiver<Result<(), String>>,
    is_busy: bool,
}

impl Heartbeat {
    /// Takes on the settings in force, and the outcome of the last ping.
    pub fn update(&mut self, settings: Option<&HeartbeatSettings>) {
        if self.settings.as_ref() != settings {
            *self = Heartbeat { settings: settings.cloned(), ..Heartbeat::default() };
        }
        if let Some(pinger) = &mut self.pinger
            && let Ok(outcome) = pinger.outcomes.try_recv()
        {
            pinger.is_busy = false;
            self.record(outcome);
        }
    }

    /// Pings, if it is time to.
    pub fn beat(&mut self, now: Tick) {
        let Some(HeartbeatSettings { url, every }) = &self.settings else { return };
        let is_retry = matches!(self.failures, Some((..TROUBLE_AFTER, _)));
        let wait = if is_retry { RETRY_AFTER.min(*every) } else { *every };
        if self.last_ping.is_some_and(|last| now + SLACK < last + wait)
            || self.pinger.as_ref().is_some_and(|pinger| pinger.is_busy)
        {
            return;
        }
        self.last_ping = Some(now);
        match self.pinger.take().map_or_else(|| Pinger::start(url.0.clone()), Ok) {
            Ok(pinger) => {
                let is_busy = pinger.requests.send(()).is_ok();
                self.pinger = Some(Pinger { is_busy, ..pinger });
            }
            Err(error) => self.record(Err(error.to_string())),
        }
    }

    pub fn trouble(&self) -> Option<String> {
        let (_, cause) = self.failures.as_ref().filter(|(count, _)| *count >= TROUBLE_AFTER)?;
        Some(format!("the heartbeat is failing: {cause}"))
    }

    fn record(&mut self, outcome: Result<(), String>) {
        let earlier = self.failures.as_ref().map_or(0, |(count, _)| *count);
        self.failures = outcome.err().map(|cause| (earlier.saturating_add(1), cause));
    }
}

impl Pinger {
    fn start(url: Url) -> io::Result<Pinger> {
        let ((requests, asked), (report, outcomes)) = (channel(), channel());
        std::thread::Builder::new().name("heartbeat".to_owned()).spawn(move || {
            let mut client = None;
            for () in asked {
                _ = report.send(ping(&mut client, &url));
            }
        })?;
        Ok(Pinger { requests, outcomes, is_busy: false })
    }
}

fn ping(client: &mut Option<Client>, url: &Url) -> Result<(), String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let answer = runtime.map_err(|error| error.to_string())?.block_on(async {
        let made = client.take().map_or_else(|| http::client(url.scheme() == "https"), Ok)?;
        // Nothing would serve an open connection between two pings.
        let request = client.insert(made).get(url.clone()).header(CONNECTION, "close");
        request.timeout(TIMEOUT).send().await.map(|answer| answer.status())
    });
    match answer.map_err(|error| http::cause(error, url))? {
        status if status.is_success() => Ok(()),
        status => Err(format!("the server answers {status}; check the `url`")),
    }
}
