//! The brokers that `[[source]]` tables name with a `url` of their own.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::Table;
use super::mqtt::{Endpoint, MqttSettings, endpoint};

/// Each takes a connection and its buffers.
const MAX_BROKERS: usize = 32;

/// One connection. Sources with the same `url` and `username` share it.
#[derive(Clone, Debug, PartialEq)]
pub struct SourceEndpoint {
    /// The URL with the user name in it. Sources, status and the store refer to it by this.
    pub name: Arc<str>,
    pub endpoint: Endpoint,
    pub client_id: String,
}

/// Reads a source's `url` and login keys, adds the broker to `known`, and returns its name. That is
/// `None` for the gateway's own broker.
pub(super) fn source_broker(
    table: &mut Table,
    own: &MqttSettings,
    known: &mut Vec<SourceEndpoint>,
) -> Option<Arc<str>> {
    let (endpoint, client_id) = (endpoint(table), table.get::<String>("client_id"));
    if client_id.is_some() && !table.has("url") {
        table.error("client_id", "`client_id` is for the broker at `url`, which is missing");
    } else if client_id.as_ref().is_some_and(String::is_empty) {
        table.error("client_id", "`client_id` is empty; leave it out for the default");
    }
    let endpoint =
        endpoint.filter(|it| own.endpoint.as_ref() != Some(it) || client_id.is_some())?;
    let name: Arc<str> = match &endpoint.username {
        Some(user) => endpoint.to_string().replacen("://", &format!("://{user}@"), 1).into(),
        None => endpoint.to_string().into(),
    };
    // A broker allows each client id one connection, and it may be the gateway's own broker.
    let default_id = || format!("{}-{:08x}", own.client_id, xxh3_64(name.as_bytes()) as u32);
    let broker = SourceEndpoint { client_id: client_id.unwrap_or_else(default_id), name, endpoint };
    match known.iter().find(|earlier| earlier.name == broker.name) {
        Some(earlier) if *earlier != broker => table.error(
            "url",
            "another source has this `url` and `username`, and the two share a connection; give \
             them the same password, TLS keys and `client_id`",
        ),
        Some(_) => (),
        None if known.len() == MAX_BROKERS => {
            table.error("url", format!("sources may use at most {MAX_BROKERS} other brokers"));
        }
        None => known.push(broker.clone()),
    }
    Some(broker.name)
}
