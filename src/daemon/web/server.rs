//! Starting the page's server.

use std::sync::Arc;

use anyhow::Context;
use axum::middleware;

use super::guard::{Guard, admit};
use super::routes;
use crate::config::Config;
use crate::daemon::http::{Limits, Server};
use crate::daemon::service::Handle;

const MAX_CONNECTIONS: usize = 128;

/// With a `[web]` table, serves the page until the loop ends.
pub(in crate::daemon) fn start(config: &Config, handle: Handle) -> anyhow::Result<()> {
    let Some(settings) = &config.web else { return Ok(()) };
    let guard = Arc::new(Guard::new(settings, &config.state_dir)?);
    let router = routes(handle.clone()).layer(middleware::from_fn_with_state(guard, admit));
    let limits = Limits {
        connections: MAX_CONNECTIONS,
        kept_alive: MAX_CONNECTIONS,
        of_peer: Box::new(|_| MAX_CONNECTIONS),
    };
    let server = Server { name: "web", listen: settings.listen, identity: None, limits };
    let address = server.start(router, handle).with_context(|| {
        format!("cannot serve the page on {}; change `listen` under [web]", settings.listen)
    })?;
    tracing::info!("`eaves page` prints the link that logs in to the page at http://{address}");
    Ok(())
}
