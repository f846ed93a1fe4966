//! The page behind the link in a message. It needs no script and no login.
//!
//! Mail scanners fetch every link, so a GET only shows buttons, and each button is a POST.

use std::fmt::Write;

use axum::extract::{Path, Query, State};
use axum::http::header::ACCESS_CONTROL_ALLOW_ORIGIN;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Response};
use serde::Deserialize;

use super::app::{App, status_of};
use super::words::browser_language;
use crate::daemon::service::portal::{Denial, LinkAction, LinkState};
use crate::locale::Locale;
use crate::text::escape_markup;
use crate::time::Span;

/// The first is for a button that names none.
const PAUSE_HOURS: [u8; 3] = [1, 8, 24];

#[derive(Deserialize)]
pub(super) struct Length {
    hours: Option<u8>,
}

pub(super) async fn look(app: State<App>, token: Path<String>, headers: HeaderMap) -> Response {
    follow(&app, token.0, LinkAction::Look, &headers).await
}

pub(super) async fn acknowledge(
    app: State<App>,
    token: Path<String>,
    headers: HeaderMap,
) -> Response {
    follow(&app, token.0, LinkAction::Acknowledge, &headers).await
}

pub(super) async fn pause(
    app: State<App>,
    token: Path<String>,
    Query(Length { hours }): Query<Length>,
    headers: HeaderMap,
) -> Response {
    let hours = hours.unwrap_or(PAUSE_HOURS[0]);
    if !PAUSE_HOURS.contains(&hours) {
        return Denial::Invalid.into_response();
    }
    follow(&app, token.0, LinkAction::Pause(Span::hours(hours.into())), &headers).await
}

async fn follow(app: &App, token: String, action: LinkAction, headers: &HeaderMap) -> Response {
    let base = format!("/alert/{token}");
    let followed = app.commit(move |service| {
        Ok((service.follow_link(&token, action), service.portal_config().catalogue.clone()))
    });
    let (status, html) = match followed.await {
        Err(denial) => return denial.into_response(),
        Ok((Ok(state), _)) => {
            (StatusCode::OK, page(&state.locale, &state.title, &standing(&state, action, &base)))
        }
        Ok((Err(denial), catalogue)) => {
            let locale = catalogue.locale(browser_language(headers, &catalogue).as_ref(), None);
            let (status, id) = match denial {
                Denial::Unknown => (StatusCode::NOT_FOUND, "link-expired"),
                _ => (status_of(&denial), "link-refused"),
            };
            (status, page(&locale, &locale.text(id, &[]), ""))
        }
    };
    // ntfy's web app reports a failure unless it may read the answer.
    (status, [(ACCESS_CONTROL_ALLOW_ORIGIN, "*")], Html(html)).into_response()
}

/// How the alert stands, and the buttons for what can still be done.
fn standing(state: &LinkState, action: LinkAction, base: &str) -> String {
    let LinkState { raised, locale, timezone, now, .. } = state;
    let (time, mut lines) = (|time| locale.time(time, *now, timezone), Vec::new());
    if let Some(raised) = raised {
        let place = raised.zone.as_deref().unwrap_or(&raised.sensor);
        let variables = [("place", place.into()), ("time", time(raised.since).into())];
        lines.push(locale.text("link-raised", &variables));
    }
    let taken = raised.as_ref().and_then(|raised| raised.acknowledgement.as_ref());
    match taken {
        Some(taken) => lines.push(locale.text("link-taken", &[("who", taken.by.as_str().into())])),
        None if state.has_ended => lines.push(locale.text("link-ended", &[])),
        None if action == LinkAction::Acknowledge => lines.push(locale.text("link-done", &[])),
        None => (),
    }
    let paused = |end| locale.text("link-paused", &[("time", time(end).into())]);
    lines.extend(state.paused_until.map(paused));

    let mut buttons = Vec::new();
    if taken.is_none() && action != LinkAction::Acknowledge && state.paused_until.is_none() {
        buttons.push(("acknowledge".to_owned(), "primary", locale.text("portal-acknowledge", &[])));
    }
    for hours in PAUSE_HOURS.into_iter().filter(|_| state.is_pausable) {
        let label = locale.text("link-pause", &[("hours", hours.into())]);
        buttons.push((format!("pause?hours={hours}"), "", label));
    }
    let mut html = String::new();
    // Writing to a string cannot fail.
    lines.iter().for_each(|line| _ = writeln!(html, "<p>{}</p>", escape_markup(line)));
    for (path, class, label) in buttons {
        let (base, label) = (escape_markup(base), escape_markup(&label));
        let button = format!(r#"<button class="{class}">{label}</button>"#);
        _ = writeln!(html, r#"<form method="post" action="{base}/{path}">{button}</form>"#);
    }
    html
}

fn page(locale: &Locale, title: &str, body: &str) -> String {
    let (language, title) = (locale.language(), escape_markup(title));
    format!(include_str!("page/alert.html"), language = language, title = title, body = body)
}
