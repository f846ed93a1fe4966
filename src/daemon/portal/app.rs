//! What every handler has: the session's cookie, and the way to the service.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header::{COOKIE, RETRY_AFTER};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use cookie::{Cookie, SameSite};
use tokio::sync::Semaphore;

use super::guesses::Guesses;
use crate::config::PortalSettings;
use crate::daemon::service::portal::{Denial, Visit};
use crate::daemon::service::{Handle, Service};
use crate::site::portal::{SESSION_LASTS, TokenHash};

#[derive(Clone)]
pub(super) struct App {
    pub settings: Arc<PortalSettings>,
    pub handle: Handle,
    pub guesses: Arc<Guesses>,
    /// The archive is read for one request at a time, which leaves a small board its other cores.
    pub archive_turn: Arc<Semaphore>,
}

pub(super) type Answer<T> = Result<axum::Json<T>, Denial>;

/// The hash of the session that a request presents, which may be no one's. A request without any
/// takes the same way, so that a leaver's answers are like a stranger's.
pub(super) struct Session(pub TokenHash);

impl App {
    pub fn new(settings: PortalSettings, handle: Handle) -> App {
        let (guesses, archive_turn) = (Arc::default(), Arc::new(Semaphore::new(1)));
        App { settings: Arc::new(settings), handle, guesses, archive_turn }
    }

    /// Runs `job` in the loop. Readings wait meanwhile, so it must be short.
    pub async fn call<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Service) -> Result<T, Denial> + Send + 'static,
    ) -> Result<T, Denial> {
        self.handle.call(|service| Ok(job(service))).await?
    }

    /// Like [`App::call`], as the occupant of `session`.
    pub async fn visit<T: Send + 'static>(
        &self,
        Session(session): Session,
        job: impl FnOnce(&mut Visit) -> Result<T, Denial> + Send + 'static,
    ) -> Result<T, Denial> {
        self.call(|service| job(&mut service.visit(session)?)).await
    }

    /// Like [`App::call`], but returns only once what the job changed is stored.
    pub async fn commit<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Service) -> Result<T, Denial> + Send + 'static,
    ) -> Result<T, Denial> {
        self.handle.change(|service| Ok(job(service))).await?
    }

    /// Like [`App::commit`], as the occupant of `session`. It fails if the disk does.
    pub async fn change(
        &self,
        Session(session): Session,
        job: impl FnOnce(&mut Visit) -> Result<(), Denial> + Send + 'static,
    ) -> Answer<()> {
        self.commit(|service| job(&mut service.visit(session)?)).await?;
        match self.handle.store_failure().await? {
            None => Ok(axum::Json(())),
            Some(_) => Err(Denial::Unsaved),
        }
    }

    /// A browser takes a cookie with this prefix only from this very host, and only over TLS.
    fn cookie_name(&self) -> &'static str {
        if self.settings.is_secure() { "__Host-eaves" } else { "eaves" }
    }

    /// The value of the `Set-Cookie` header that keeps a browser logged in.
    pub fn session_cookie(&self, token: &str) -> String {
        let cookie = Cookie::build((self.cookie_name(), token))
            .path("/")
            .http_only(true)
            .secure(self.settings.is_secure())
            .same_site(SameSite::Strict)
            .max_age(cookie::time::Duration::seconds(SESSION_LASTS.as_secs()));
        cookie.to_string()
    }

    pub fn presented_token(&self, headers: &HeaderMap) -> Option<String> {
        let lines = headers.get_all(COOKIE).iter().filter_map(|line| line.to_str().ok());
        let mut cookies = lines.flat_map(Cookie::split_parse).flatten();
        Some(cookies.find(|cookie| cookie.name() == self.cookie_name())?.value().to_owned())
    }
}

impl FromRequestParts<App> for Session {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Session, Infallible> {
        let token = app.presented_token(&parts.headers).unwrap_or_default();
        Ok(Session(TokenHash::of(&token)))
    }
}

/// The page has a sentence for each status, in its language.
pub(super) fn status_of(denial: &Denial) -> StatusCode {
    match denial {
        Denial::Unknown => StatusCode::UNAUTHORIZED,
        Denial::NotFound => StatusCode::NOT_FOUND,
        Denial::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
        Denial::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Denial::TooOften => StatusCode::TOO_MANY_REQUESTS,
        Denial::Full => StatusCode::INSUFFICIENT_STORAGE,
        Denial::Refused(_) => StatusCode::CONFLICT,
        Denial::Unsaved => StatusCode::FAILED_DEPENDENCY,
        Denial::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
    }
}

impl IntoResponse for Denial {
    fn into_response(self) -> Response {
        let status = status_of(&self);
        match self {
            Denial::Refused(reason) => (status, reason).into_response(),
            Denial::TooOften => (status, [(RETRY_AFTER, "60")]).into_response(),
            _ => status.into_response(),
        }
    }
}
