//! One HTTP request, over connections that all channels share.

use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};
use std::time::Duration;

use reqwest::{Client, StatusCode};
use tokio::sync::{OnceCell, Semaphore};
use url::{Origin, Url};

use super::letter::Attempt;
use super::retry::{Failure, FailureKind};
use crate::event::printable;
use crate::io::http::{cause, client, retry_after, text_of};
use crate::time::Span;

/// What [`Post::turns`] is for most servers.
pub const TURNS: usize = 4;
/// After this long a request gives its turn to the next, so that slow ones hold up no others.
const LONGEST_TURN: Duration = Duration::from_millis(500);
/// How much of an answer is shown.
const SHOWN_BYTES: usize = 500;

static POSTER: LazyLock<Poster> = LazyLock::new(Poster::default);

pub struct Post {
    pub url: Url,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
    pub timeout: Span,
    /// The most requests to its server, of one kind of [`Attempt`], that hold a turn at a time.
    pub turns: usize,
}

pub struct Answer {
    pub status: u16,
    pub retry_after: Option<Span>,
    pub body: String,
}

#[derive(Default)]
struct Poster {
    plain: OnceCell<Client>,
    /// The client for HTTPS. It is made only when needed, because it loads the system's certificate
    /// authorities.
    secure: OnceCell<Client>,
    turns: Mutex<Vec<(Group, Weak<Semaphore>)>>,
}

/// Requests that take turns with each other. Channels that work never wait for failing ones.
#[derive(PartialEq)]
struct Group {
    server: Origin,
    attempt: Attempt,
}

/// Fails only if no answer comes.
pub async fn post(post: Post, attempt: Attempt) -> Result<Answer, Failure> {
    let turns = POSTER.turns_in(Group { server: post.url.origin(), attempt }, post.turns);
    let turn = turns.acquire().await;
    // Boxed, so that the requests which wait for their turn take little memory.
    let mut exchange = Box::pin(POSTER.exchange(post));
    if let Ok(outcome) = tokio::time::timeout(LONGEST_TURN, &mut exchange).await {
        return outcome;
    }
    drop(turn);
    exchange.await
}

impl Answer {
    /// What its status means, where the service says nothing else.
    pub fn outcome(self) -> Result<String, Failure> {
        let hint = match self.status {
            200..=299 => return Ok(self.in_words()),
            300..=399 => "; redirects are not followed, so name the final `url`",
            401 | 403 => "; check the token",
            404 | 405 => "; check the `url` and the `preset`",
            _ => "",
        };
        let kind = match self.status {
            400 | 413 | 415 | 422 => FailureKind::Rejected,
            _ => FailureKind::Refused { retry_after: self.retry_after },
        };
        Err(self.failure(kind, hint))
    }

    /// The cause leaves the body out, as that may repeat the URL.
    pub fn failure(&self, kind: FailureKind, hint: &str) -> Failure {
        let cause = format!("the server answers {}{hint}", self.status_line());
        Failure { kind, cause, answer: Some(self.in_words()) }
    }

    fn status_line(&self) -> String {
        let name = StatusCode::from_u16(self.status).ok().and_then(|it| it.canonical_reason());
        format!("{} {}", self.status, name.unwrap_or("(unknown)"))
    }

    fn in_words(&self) -> String {
        let shown = self.body[..self.body.floor_char_boundary(SHOWN_BYTES)].trim();
        format!("{} {}", self.status_line(), printable(shown)).trim_end().to_owned()
    }
}

impl Poster {
    async fn exchange(
        &self,
        Post { url, headers, body, timeout, .. }: Post,
    ) -> Result<Answer, Failure> {
        let unreached = |error: reqwest::Error| match error.is_timeout() {
            true => Failure::unreached(format!("no answer within {timeout}")),
            false => Failure::unreached(cause(error, &url)),
        };
        let is_secure = url.scheme() == "https";
        let cell = if is_secure { &self.secure } else { &self.plain };
        let client = cell.get_or_try_init(|| async { client(is_secure) }).await;
        let request = client.map_err(unreached)?.post(url.clone()).timeout(timeout.to_std());
        let request = headers.into_iter().fold(request, |it, (name, value)| it.header(name, value));
        let answer = request.body(body).send().await.map_err(unreached)?;
        let (status, retry_after) = (answer.status().as_u16(), retry_after(&answer));
        Ok(Answer { status, retry_after, body: text_of(answer).await })
    }

    fn turns_in(&self, group: Group, count: usize) -> Arc<Semaphore> {
        let mut all = self.turns.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|(_, turns)| turns.strong_count() > 0);
        let found = all.iter().find(|(known, _)| *known == group);
        found.and_then(|(_, turns)| turns.upgrade()).unwrap_or_else(|| {
            let turns = Arc::new(Semaphore::new(count));
            all.push((group, Arc::downgrade(&turns)));
            turns
        })
    }
}
