//! The occupants' page, and the links in their messages.
//!
//! The server has a port and a thread of its own, and none of the operator's routes. No request
//! names an occupant: that is always the owner of its session or its link.

mod alert_link;
mod alerts;
mod app;
mod assets;
mod entry;
mod guard;
mod guesses;
mod history;
mod home;
mod mails;
mod settings;
mod words;

use std::net::IpAddr;

use anyhow::Context;
use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use axum::{Router, middleware};

pub use mails::Inviting;
pub(super) use mails::invite;

use super::http::{Limits, Server};
use super::service::{Asker, Calls, Handle};
use crate::log::Interface;
use crate::saved::{Changes, Saved};
use crate::site::Site;
use crate::site::portal::PortalKeys;
use app::App;

/// Room for the longest push subscription.
const MAX_BODY_BYTES: usize = 4 << 10;
const MAX_CONNECTIONS: usize = 512;

/// With a `[portal]` table, serves the portal until the loop ends.
pub(super) fn start(
    site: &mut Site,
    saved: &Saved,
    changes: &mut Changes,
    calls: &Calls,
) -> anyhow::Result<()> {
    let Some(settings) = site.config().portal.clone() else { return Ok(()) };
    site.set_portal_keys(PortalKeys::restore(saved, changes)?);
    let [pages, links] =
        [Interface::Portal, Interface::Link].map(|via| calls.handle(Asker::Visitor, via));
    let (listen, url, identity) =
        (settings.listen, settings.url.clone(), settings.identity.clone());
    let app = App::new(settings.clone(), pages.clone());
    let of_peer = move |peer: IpAddr| match settings.is_proxy(peer) {
        true => MAX_CONNECTIONS,
        false if settings.proxies.is_empty() => MAX_CONNECTIONS / 4,
        false => 0,
    };
    let (connections, kept_alive) = (MAX_CONNECTIONS, MAX_CONNECTIONS / 8);
    let limits = Limits { connections, kept_alive, of_peer: Box::new(of_peer) };
    (Server { name: "portal", listen, identity, limits }.start(routes(app, links), pages))
        .with_context(|| format!("cannot serve the portal on {listen}; see [portal]"))?;
    tracing::info!("the portal is at {url}");
    Ok(())
}

fn routes(app: App, links: Handle) -> Router {
    let for_guessers = Router::new()
        .route("/api/login", post(entry::log_in))
        .route("/api/invitation", post(entry::ask_for_invitation))
        .route("/api/confirm", post(entry::confirm_address))
        .route_layer(middleware::from_fn_with_state(app.clone(), guard::limit_guesses));
    let api = Router::new()
        .route("/api/words", get(words::words))
        .route("/api/home", get(home::home))
        .route("/api/history", get(history::history))
        .route("/api/preview", post(history::preview))
        .route("/api/save", post(alerts::save))
        .route("/api/remove", post(alerts::remove))
        .route("/api/acknowledge", post(alerts::acknowledge))
        .route("/api/pause", post(alerts::pause))
        .route("/api/settings", get(settings::show))
        .route("/api/choose", post(settings::choose))
        .route("/api/address", post(settings::set_address))
        .route("/api/push", post(settings::set_push))
        .route("/api/logout", post(settings::log_out))
        .merge(for_guessers)
        .route_layer(middleware::from_fn_with_state(app.clone(), guard::refuse_forgeries));
    // These take no cookie, so another site gains nothing by sending them, and ntfy's must.
    let from_messages = Router::new()
        .route("/alert/{token}", get(alert_link::look))
        .route("/alert/{token}/acknowledge", post(alert_link::acknowledge))
        .route("/alert/{token}/pause", post(alert_link::pause))
        .with_state(App { handle: links, ..app.clone() });
    let all = assets::routes().merge(api).with_state(app).merge(from_messages);
    all.layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}
