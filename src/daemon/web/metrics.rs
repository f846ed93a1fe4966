//! `/metrics` and `/healthz`.
//!
//! A label's values come from the program or the configuration, never from a sensor or an occupant.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::extract::{RawQuery, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;

use super::{App, Failure};
use crate::daemon::Status;
use crate::daemon::delivery::ChannelStatus;
use crate::decode::{SourceReport, SourceState};
use crate::federation::{LinkState, LinkStatus, Traffic};
use crate::profile::ChannelKind;

/// A loop that takes longer than this to answer is stuck.
const STUCK_AFTER: Duration = Duration::from_secs(5);
pub(super) const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// 200 unless the gateway as a whole is out of action. With `?all`, any trouble counts.
pub(super) async fn health(
    State(app): State<App>,
    RawQuery(query): RawQuery,
) -> (StatusCode, String) {
    let asked = tokio::time::timeout(STUCK_AFTER, app.handle.view(|view| view.brief_status()));
    let why = match asked.await {
        Ok(Ok(Status { troubles, .. }))
            if query.is_some_and(|it| it == "all") && !troubles.is_empty() =>
        {
            troubles.join("\n")
        }
        Ok(Ok(status)) => match status.mqtt.breakdown() {
            Some(why) => why.into(),
            None => return (StatusCode::OK, "ok\n".into()),
        },
        _ => "the gateway does not answer".into(),
    };
    (StatusCode::SERVICE_UNAVAILABLE, why + "\n")
}

type Labels = Vec<(&'static str, String)>;

fn label(name: &'static str, value: &str) -> Labels {
    vec![(name, value.to_owned())]
}

/// Text as the value of a label.
pub(super) fn escaped(value: &str) -> String {
    value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n")
}

/// The text of one scrape, in OpenMetrics' format.
struct Scrape {
    text: String,
    /// Whether the client has asked for OpenMetrics. If not, the text must also pass as Prometheus's
    /// older format, as it does for `promtool`. The two declare a counter's type in ways that
    /// exclude each other, and both allow leaving it out.
    declares_counters: bool,
}

impl Scrape {
    fn gauge(&mut self, name: &str, help: &str, value: usize) {
        self.gauges(name, help, [(Labels::new(), value as u64)]);
    }

    fn counter(&mut self, name: &str, help: &str, value: u64) {
        self.counters(name, help, [(Labels::new(), value)]);
    }

    fn gauges(&mut self, name: &str, help: &str, all: impl IntoIterator<Item = (Labels, u64)>) {
        self.text += &format!("# HELP eaves_{name} {help}.\n# TYPE eaves_{name} gauge\n");
        self.samples(name, all);
    }

    fn counters(&mut self, name: &str, help: &str, all: impl IntoIterator<Item = (Labels, u64)>) {
        self.text += &match self.declares_counters {
            true => format!("# HELP eaves_{name} {help}.\n# TYPE eaves_{name} counter\n"),
            false => format!("# HELP eaves_{name}_total {help}.\n"),
        };
        self.samples(&format!("{name}_total"), all);
    }

    /// Samples with equal labels are added up.
    fn samples(&mut self, name: &str, all: impl IntoIterator<Item = (Labels, u64)>) {
        let mut sums = BTreeMap::<Labels, u64>::new();
        all.into_iter().for_each(|(labels, value)| *sums.entry(labels).or_default() += value);
        let pair = |(label, value): &(&str, String)| format!("{label}=\"{}\"", escaped(value));
        for (labels, sum) in sums {
            self.text += &match Vec::from_iter(labels.iter().map(pair)).join(",").as_str() {
                "" => format!("eaves_{name} {sum}\n"),
                pairs => format!("eaves_{name}{{{pairs}}} {sum}\n"),
            };
        }
    }

    fn gateway(&mut self, status: &Status) {
        let Status { counts, gateway, version, .. } = status;
        let about = [label("gateway", gateway), label("version", version)].concat();
        self.gauges("gateway_info", "Which gateway this is", [(about, 1)]);
        let started = status.started.as_second().try_into().unwrap_or_default();
        self.gauges("start_time_seconds", "When it started", [(Labels::new(), started)]);
        self.gauge("troubles", "Matters that need attention", status.troubles.len());
        let healths = [
            ("online", counts.online),
            ("faulty", counts.faulty),
            ("waiting", counts.waiting),
            ("silent", counts.silent),
        ];
        let healths = healths.map(|(health, count)| (label("health", health), count as u64));
        self.gauges("sensors", "Sensors by health", healths);
        self.gauge("profiles", "Profiles in force", counts.profiles);
        self.gauge("profiles_paused", "Profiles that are paused", counts.paused);
        self.gauge("raised", "Pairs of profile and sensor that are raised", counts.raised);
        let reloaded = status.reload.errors.is_empty().into();
        self.gauge("reload_ok", "Whether the files as they stand are in force", reloaded);
    }

    fn delivery(&mut self, Status { mqtt, .. }: &Status) {
        self.gauge(
            "mqtt_connected",
            "Whether the broker is connected",
            mqtt.connection.connected.into(),
        );
        self.counter(
            "mqtt_connections",
            "Connections made to the broker",
            mqtt.connection.connections,
        );
        self.counter("mqtt_received", "Messages from the broker", mqtt.connection.received);
        self.counter("mqtt_delivered", "Messages that the broker has accepted", mqtt.delivered);
        self.gauge("outbox_messages", "Messages that wait for the broker", mqtt.outbox);
        self.gauge("outbox_bytes", "The size of those messages", mqtt.outbox_bytes);
        self.counter("outbox_dropped", "Queued messages that were dropped", mqtt.dropped);
        self.gauge("store_ok", "Whether state is being saved", mqtt.store.failing.is_none().into());
        self.counter("store_commits", "Writes to the store", mqtt.store.commits);
        self.counter("store_failed_commits", "Writes that failed", mqtt.store.failed_commits);
    }

    /// Added up, as there may be one for each of thousands of occupants.
    fn channels(&mut self, channels: &[(ChannelKind, ChannelStatus)]) {
        for kind in ChannelKind::ALL {
            let all = channels.iter().filter(|it| it.0 == kind).map(|(_, status)| status);
            let name = kind.name();
            let failing = all.clone().filter(|channel| channel.error.is_some()).count();
            let plural = if kind == ChannelKind::Webhook { "webhooks" } else { name };
            self.gauge(&format!("{plural}_failing"), "Channels whose last attempt failed", failing);
            let waiting = all.clone().map(|channel| channel.waiting).sum();
            self.gauge(
                &format!("{name}_waiting"),
                "Notifications that wait for a channel",
                waiting,
            );
            let delivered = all.clone().map(|channel| channel.delivered).sum();
            self.counter(
                &format!("{name}_delivered"),
                "Notifications delivered to people",
                delivered,
            );
            let dropped = all.map(|channel| channel.dropped).sum();
            self.counter(
                &format!("{name}_dropped"),
                "Notifications that a channel never got",
                dropped,
            );
        }
    }

    fn links(&mut self, Status { links, .. }: &Status) {
        let name = |link: &LinkStatus| label("link", &link.gateway);
        let each = |count: fn(&LinkStatus) -> u64| links.iter().map(move |l| (name(l), count(l)));
        self.gauges("link_up", "Whether a link is up", each(|l| (l.state == LinkState::Up).into()));
        self.gauges("link_waiting", "Readings kept for a link", each(|l| l.waiting as u64));
        self.counters("link_dropped", "Readings that a link had no room for", each(|l| l.dropped));
        let both_ways = |count: fn(&Traffic) -> u64| {
            links.iter().flat_map(move |link| {
                [("sent", &link.sent), ("received", &link.received)].map(|(way, traffic)| {
                    ([name(link), label("direction", way)].concat(), count(traffic))
                })
            })
        };
        self.counters("link_messages", "MQTT messages over a link", both_ways(|t| t.frames));
        self.counters("link_bytes", "The size of those messages", both_ways(|t| t.bytes));
        self.counters("link_readings", "Readings in those messages", both_ways(|t| t.readings));
    }

    fn sources(&mut self, status: &Status) {
        let sources = &status.intake.sources;
        let name = |source: &SourceReport| label("source", &source.source);
        let up = sources.iter().map(|source| {
            let is_up = matches!(source.state, SourceState::Listening | SourceState::Connected);
            (name(source), u64::from(is_up))
        });
        self.gauges("source_up", "Whether a source is connected", up);
        let each = |count: fn(&SourceReport) -> u64| {
            sources.iter().map(move |source| (name(source), count(source)))
        };
        self.counters("source_received", "Messages, lines and replies", each(|s| s.received));
        self.counters("source_readings", "Readings taken", each(|s| s.readings));
        self.counters("source_repeats", "Radio repeats dropped", each(|s| s.repeats));
        let refused = sources.iter().flat_map(|source| {
            source.refused.iter().map(move |refused| {
                ([name(source), label("cause", refused.cause.name())].concat(), refused.count)
            })
        });
        self.counters("source_refused", "Input refused, by cause", refused);
    }
}

pub(super) async fn metrics(
    State(app): State<App>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Failure> {
    let (status, kinds) =
        app.view_memory(|view, memory| (view.brief_status(), memory.kinds.clone())).await?;
    let channels = app.handle.view(|view| view.delivery().channels()).await?;
    let accepted = headers.get(ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let declares_counters = accepted.contains("application/openmetrics-text");
    let mut scrape = Scrape { text: String::new(), declares_counters };
    scrape.gateway(&status);
    let kinds = kinds.into_iter().map(|(kind, count)| (label("kind", kind), count));
    scrape.counters("notifications", "Notifications made, by kind", kinds);
    scrape.delivery(&status);
    scrape.channels(&channels);
    scrape.links(&status);
    scrape.sources(&status);
    scrape.gauge(
        "archive_bytes",
        "What the archive takes on the disk",
        status.archive_bytes as usize,
    );
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], scrape.text + "# EOF\n"))
}
