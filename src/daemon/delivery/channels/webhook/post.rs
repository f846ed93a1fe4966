//! One HTTP request, over connections that all webhooks share. Only this module names reqwest.

use std::error::Error;
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, StatusCode, redirect};
use tokio::sync::{OnceCell, Semaphore};
use url::Origin;

use crate::config::Webhook;
use crate::daemon::delivery::channels::Attempt;
use crate::daemon::delivery::channels::retry::{Failure, FailureKind};
use crate::event::printable;
use crate::time::Span;

/// The most requests to one server that hold a turn at the same time.
const TURNS: usize = 4;
/// After this long a request gives its turn to the next, so that slow ones hold up no others.
const LONGEST_TURN: Duration = Duration::from_millis(500);
/// How much of an answer is read, only so that its connection can be used again.
const MAX_ANSWER_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Poster {
    plain: OnceCell<Client>,
    /// The client for HTTPS. It is made only when needed, because it loads the system's certificate
    /// authorities.
    secure: OnceCell<Client>,
    turns: Mutex<Vec<(Group, Weak<Semaphore>)>>,
}

/// Requests that take turns with each other. Webhooks that work never wait for failing ones.
#[derive(PartialEq)]
struct Group {
    server: Origin,
    attempt: Attempt,
}

impl Poster {
    pub async fn post(
        &self,
        webhook: &Webhook,
        body: String,
        attempt: Attempt,
    ) -> Result<(), Failure> {
        let url = &webhook.url.0;
        let unreached = |error| Failure::unreached(cause(error, webhook));
        let is_secure = url.scheme() == "https";
        let client = if is_secure { &self.secure } else { &self.plain };
        let client = client.get_or_try_init(|| async { build_client(is_secure) }).await;
        let mut request = (client.map_err(unreached)?.post(url.clone()))
            .timeout(webhook.timeout.to_std())
            .header(CONTENT_TYPE, "application/json")
            .body(body);
        if let Some(token) = &webhook.token {
            // The cause would repeat the name, which may be a token typed in the wrong place.
            let unread = |_| Failure::unreached("its token cannot be read");
            request = request.bearer_auth(token.read().map_err(unread)?.trim());
        }
        let mut exchange = pin!(async {
            let mut answer = request.send().await.map_err(unreached)?;
            let asked = answer.headers().get(RETRY_AFTER);
            let seconds = asked.and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
            let mut read = 0;
            while read < MAX_ANSWER_BYTES
                && let Ok(Some(chunk)) = answer.chunk().await
            {
                read += chunk.len();
            }
            let (status, retry_after) = (answer.status(), seconds.map(|s| Span::seconds(s.into())));
            if status.is_success() { Ok(()) } else { Err(refusal(status, retry_after)) }
        });
        let turn = self.turns_in(Group { server: url.origin(), attempt }).acquire_owned().await;
        if let Ok(outcome) = tokio::time::timeout(LONGEST_TURN, &mut exchange).await {
            return outcome;
        }
        drop(turn);
        exchange.await
    }

    fn turns_in(&self, group: Group) -> Arc<Semaphore> {
        let mut all = self.turns.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|(_, turns)| turns.strong_count() > 0);
        let found = all.iter().find(|(known, _)| *known == group);
        found.and_then(|(_, turns)| turns.upgrade()).unwrap_or_else(|| {
            let turns = Arc::new(Semaphore::new(TURNS));
            all.push((group, Arc::downgrade(&turns)));
            turns
        })
    }
}

fn build_client(is_secure: bool) -> reqwest::Result<Client> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds for any board")]
    let _already_installed = rustls::crypto::ring::default_provider().install_default();
    let builder = Client::builder()
        .user_agent(concat!("eaves/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .pool_max_idle_per_host(TURNS)
        .pool_idle_timeout(Duration::from_secs(30));
    // A proxy sees only the host of a secure request, but would see all of a plain one.
    if is_secure { builder } else { builder.no_proxy().tls_certs_only([]) }.build()
}

/// Why a request failed, without its URL. Even the host can be a secret.
fn cause(error: reqwest::Error, webhook: &Webhook) -> String {
    if error.is_timeout() {
        return format!("no answer within {}", webhook.timeout);
    }
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    let text = causes.last().map(ToString::to_string).unwrap_or_default();
    // What follows this names the host, and every host in the certificate.
    let text = text
        .split_once(" for name ")
        .map_or(text.clone(), |(start, _)| format!("{start} for this host"));
    printable(&text.replace(webhook.url.0.host_str().unwrap_or("\0"), "the server")).to_string()
}

fn refusal(status: StatusCode, retry_after: Option<Span>) -> Failure {
    let (code, name) = (status.as_u16(), status.canonical_reason().unwrap_or("(unknown)"));
    let hint = match code {
        300..=399 => "; redirects are not followed, so name the final `url`",
        401 | 403 => "; check the token",
        404 | 405 => "; check the `url` and the `preset`",
        _ => "",
    };
    let kind = match code {
        400 | 413 | 415 | 422 => FailureKind::Rejected,
        _ => FailureKind::Refused { retry_after },
    };
    Failure { kind, cause: format!("the server answers {code} {name}{hint}") }
}
