//! What someone can do without being logged in.

use axum::Json;
use axum::extract::State;
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use serde::Deserialize;

use super::app::{Answer, App};
use super::mails;
use super::words::browser_language;
use crate::daemon::http::header_text;
use crate::daemon::service::portal::Denial;
use crate::profile::EmailAddress;
use crate::site::portal::{Token, TokenHash};

#[derive(Deserialize)]
pub(super) struct Presented {
    token: Token,
}

#[derive(Deserialize)]
pub(super) struct Addressed {
    address: EmailAddress,
}

/// Enough for an occupant to tell their devices apart. Each browser also names those after it.
fn device_label(user_agent: &str) -> String {
    const SYSTEMS: [&str; 7] = ["iPhone", "iPad", "Android", "Windows", "Mac", "CrOS", "Linux"];
    const BROWSERS: [&str; 5] = ["Edg", "Samsung", "Firefox", "Chrome", "Safari"];
    let first = |names: &[&'static str]| names.iter().copied().find(|it| user_agent.contains(it));
    let browser = first(&BROWSERS).map(|name| if name == "Edg" { "Edge" } else { name });
    Vec::from_iter(first(&SYSTEMS).into_iter().chain(browser)).join(", ")
}

pub(super) async fn log_in(
    State(app): State<App>,
    headers: HeaderMap,
    Json(Presented { token }): Json<Presented>,
) -> Result<impl IntoResponse, Denial> {
    let session = Token::generate()?;
    let (new, old) = (session.hash(), app.presented_token(&headers).map(|it| TokenHash::of(&it)));
    let label = device_label(header_text(&headers, "user-agent").unwrap_or_default());
    let logged_in = app.commit(move |service| {
        let language = browser_language(&headers, &service.portal_config().catalogue);
        service.log_in(&token.hash(), new, label, language)?;
        // The browser loses its last cookie, and must not go on getting that person's pushes.
        old.into_iter().for_each(|old| service.end_session(&old));
        Ok(())
    });
    logged_in.await?;
    Ok(([(SET_COOKIE, app.session_cookie(session.expose()))], Json(())))
}

/// It answers before it looks, so that neither the answer nor its time shows who has the address.
pub(super) async fn ask_for_invitation(
    State(app): State<App>,
    Json(Addressed { address }): Json<Addressed>,
) -> (StatusCode, Json<()>) {
    tokio::spawn(async move { mails::invite_by_address(&app.handle, address).await });
    (StatusCode::ACCEPTED, Json(()))
}

/// The mail may be opened in another browser than the one that is logged in.
pub(super) async fn confirm_address(
    State(app): State<App>,
    Json(Presented { token }): Json<Presented>,
) -> Answer<()> {
    app.commit(move |service| service.confirm_address(&token.hash())).await.map(Json)
}
