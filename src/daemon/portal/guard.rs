//! The middleware against forged requests and guessing.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::app::App;
use crate::daemon::http::{Ends, header_text, is_from_elsewhere};
use crate::daemon::service::portal::Denial;

/// A browser attaches its cookie also to what a neighbouring host of the campus makes it send.
pub(super) async fn refuse_forgeries(
    State(app): State<App>,
    request: Request,
    next: Next,
) -> Response {
    let (headers, url) = (request.headers(), &app.settings.url);
    let is_own = |origin: &str| url.as_str().strip_suffix('/') == Some(origin);
    if is_from_elsewhere(headers) || !header_text(headers, "origin").is_none_or(is_own) {
        let why = format!("only the portal's own page at {url} may ask this\n");
        return (StatusCode::FORBIDDEN, why).into_response();
    }
    next.run(request).await
}

/// Counts each answer but a plain success against the client, and refuses one that has had many.
pub(super) async fn limit_guesses(
    State(app): State<App>,
    request: Request,
    next: Next,
) -> Response {
    let Some(client) = client_of(&app, &request).filter(|it| !app.guesses.are_used_up(*it)) else {
        return Denial::TooOften.into_response();
    };
    let response = next.run(request).await;
    if response.status() != StatusCode::OK {
        app.guesses.count(client);
    }
    response
}

/// A proxy appends its client's address to the header. All before that is the client's own claim.
fn client_of(app: &App, request: &Request) -> Option<IpAddr> {
    let peer = request.extensions().get::<Ends>()?.peer;
    let forwarded = || {
        let line = request.headers().get_all("x-forwarded-for").iter().next_back()?;
        line.to_str().ok()?.rsplit(',').next()?.trim().parse::<IpAddr>().ok()
    };
    Some(app.settings.is_proxy(peer).then(forwarded).flatten().map_or(peer, |it| it.to_canonical()))
}
