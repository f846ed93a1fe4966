//! The connections of sources that have a broker of their own. The gateway only listens there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::commit_log::CommitLog;
use super::connection::{BrokerConnection, ConnectionStatus, InputFlow, Signal};
use super::{Input, NAMESPACE, subscriptions};
use crate::config::Endpoint;
use crate::io::mqtt::Options;
use crate::saved::Saved;

#[derive(Clone, Debug, PartialEq)]
pub struct SourceBroker {
    /// Not empty, and the same from one run to the next: the connection's records are kept under it.
    pub name: Arc<str>,
    pub endpoint: Endpoint,
    pub client_id: String,
    pub filters: Vec<String>,
}

pub(super) struct SourceConnections {
    by_name: BTreeMap<Arc<str>, (SourceBroker, BrokerConnection)>,
    /// What the last run left of the connections, until they are first configured.
    saved: Saved,
}

impl SourceConnections {
    pub fn restore(saved: &Saved) -> SourceConnections {
        let mut own = Saved::default();
        for shelf in [NAMESPACE, subscriptions::FILTERS] {
            for (key, json) in saved.read::<Box<serde_json::value::RawValue>>(shelf) {
                own.set(shelf, key, Some(json.get().as_bytes()));
            }
        }
        SourceConnections { by_name: BTreeMap::new(), saved: own }
    }

    pub fn configure(&mut self, wanted: Vec<SourceBroker>, log: &mut CommitLog) {
        let (mut earlier, saved) =
            (std::mem::take(&mut self.by_name), std::mem::take(&mut self.saved));
        for broker in wanted {
            let SourceBroker { name, endpoint, client_id, filters } = broker.clone();
            let connection = match earlier.remove(&name) {
                Some((old, mut connection))
                    if old.endpoint == endpoint && old.client_id == client_id =>
                {
                    if old.filters != filters {
                        connection.resubscribe(filters, log);
                    }
                    connection
                }
                _ => {
                    let options =
                        Options { subscriptions: filters, ..Options::new(endpoint, &client_id) };
                    BrokerConnection::dial(&name, options, &saved, log)
                }
            };
            self.by_name.insert(name, (broker, connection));
        }
    }

    pub fn connections(&mut self) -> impl Iterator<Item = &mut BrokerConnection> {
        self.by_name.values_mut().map(|(_, connection)| connection)
    }

    /// The names of the brokers that owe a sign of life.
    pub fn check_pulses(&mut self, ask: bool) -> impl Iterator<Item = &str> {
        let all = self.by_name.iter_mut();
        all.filter_map(move |(name, (_, connection))| {
            connection.check_pulse(ask).then_some(&**name)
        })
    }

    pub fn statuses(&self) -> impl Iterator<Item = (&str, &ConnectionStatus)> {
        self.by_name.iter().map(|(name, (_, connection))| (&**name, connection.status()))
    }

    /// Input that has already been read from one of the brokers.
    pub fn try_next(&mut self, input_flow: InputFlow, log: &mut CommitLog) -> Option<Input> {
        self.by_name.iter_mut().find_map(|(name, (_, connection))| {
            std::iter::from_fn(|| connection.try_next(input_flow, log))
                .find_map(|it| input(name, it))
        })
    }

    /// Drives these connections and the gateway's `own`, until one of them has read something.
    pub fn poll_either(
        &mut self,
        cx: &mut Context,
        own: &mut BrokerConnection,
        input_flow: InputFlow,
        log: &mut CommitLog,
    ) -> Poll<Option<Signal>> {
        // A different one is asked first each time, so that a flood on one starves no other.
        let count = self.by_name.len() + 1;
        let first = if count > 1 { fastrand::usize(..count) } else { 0 };
        for index in (first..first + count).map(|index| index % count) {
            let polled = match self.by_name.iter_mut().nth(index) {
                None => own.poll(cx, input_flow, log),
                Some((name, (_, connection))) => (connection.poll(cx, input_flow, log))
                    .map(|signal| input(name, signal?).map(Signal::Input)),
            };
            if polled.is_ready() {
                return polled;
            }
        }
        Poll::Pending
    }
}

fn input(name: &Arc<str>, signal: Signal) -> Option<Input> {
    match signal {
        Signal::Input(input) => Some(Input::Source(name.clone(), Box::new(input))),
        _ => None,
    }
}
