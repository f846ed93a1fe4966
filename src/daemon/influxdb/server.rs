//! Posting lines to the server, and what its answers mean.

use std::time::{Duration, Instant};

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE};
use reqwest::{Client, StatusCode};
use tokio::runtime::{Builder, Runtime};

use crate::config::{InfluxLogin, InfluxSettings, Secret};
use crate::event::printable;
use crate::io::http;
use crate::time::Span;

const TIMEOUT: Duration = Duration::from_secs(30);
/// How much of the server's reason is shown.
const MAX_REASON_CHARS: usize = 300;
const LONGEST_ASKED_WAIT: Span = Span::hours(1);
/// With these words, a status of 400 blames some of the lines. Without, it blames the request, as
/// for a missing `org`, which the operator can mend.
const FAULTS_OF_LINES: [&str; 6] = [
    "failed to parse line protocol",
    "unable to parse",
    "field type conflict",
    "column type",
    "beyond retention",
    "retention period",
];

pub(super) struct Server {
    settings: InfluxSettings,
    client: Client,
    runtime: Runtime,
    /// Until when it has asked to be left alone, and its words.
    busy: Option<(Instant, String)>,
}

#[derive(Clone, Copy)]
enum Verdict {
    Stored,
    /// It has stored what it can, and will never take the rest.
    PartlyStored,
    /// It will never take some of the lines, and may have rejected all for their sake.
    BadLines,
    TooLarge,
    /// It may take the same lines later.
    Refused,
}

/// After the statuses that InfluxDB 1, 2 and 3 document for a write.
fn verdict(status: StatusCode, body: &str) -> Verdict {
    match status.as_u16() {
        // InfluxDB 2 answers any path that it does not know with its own page, and so does Grafana.
        200 if body.starts_with('<') => Verdict::Refused,
        200..300 | 400 if body.contains("partial write") => Verdict::PartlyStored,
        200..300 => Verdict::Stored,
        400 if FAULTS_OF_LINES.iter().any(|fault| body.contains(fault)) => Verdict::BadLines,
        413 => Verdict::TooLarge,
        // InfluxDB 3 has no room for another database or table, and has stored nothing.
        422 if body.contains("would exceed") => Verdict::Refused,
        422 => Verdict::PartlyStored,
        // A cluster has taken the lines, and has yet to hand them to one of its nodes.
        500 if body.contains("hinted handoff queue not empty") => Verdict::Stored,
        _ => Verdict::Refused,
    }
}

/// `None` for a single line.
fn halves(lines: &str) -> Option<(&str, &str)> {
    let ends = Vec::from_iter(lines.trim_end().match_indices('\n').map(|(at, _)| at + 1));
    Some(lines.split_at(*ends.get(ends.len() / 2)?))
}

impl Server {
    pub fn new(settings: &InfluxSettings) -> Result<Server, String> {
        let url = &settings.write_url.0;
        let client = http::client(url.scheme() == "https").map_err(|it| http::cause(it, url))?;
        let runtime =
            Builder::new_current_thread().enable_all().build().map_err(|it| it.to_string())?;
        Ok(Server { settings: settings.clone(), client, runtime, busy: None })
    }

    pub fn settings(&self) -> &InfluxSettings {
        &self.settings
    }

    /// Returns why the server has left some of the lines out for good, if it has. After an error,
    /// all are to be posted again.
    pub fn post(&mut self, lines: &str) -> Result<Option<String>, String> {
        let (verdict, words) = self.request(lines)?;
        match (verdict, halves(lines)) {
            (Verdict::Stored, _) => Ok(None),
            (Verdict::BadLines | Verdict::TooLarge, Some((first, second))) => {
                Ok(self.post(first)?.or(self.post(second)?))
            }
            (Verdict::PartlyStored | Verdict::BadLines, _) => Ok(Some(words)),
            (Verdict::TooLarge | Verdict::Refused, _) => Err(words),
        }
    }

    /// Also returns the answer in words.
    fn request(&mut self, lines: &str) -> Result<(Verdict, String), String> {
        if let Some((_, words)) = self.busy.as_ref().filter(|(until, _)| Instant::now() < *until) {
            return Err(words.clone());
        }
        let url = &self.settings.write_url.0;
        let request = self.client.post(url.clone()).timeout(TIMEOUT);
        let request =
            request.header(CONTENT_TYPE, "text/plain; charset=utf-8").body(lines.to_owned());
        let read =
            |secret: &Secret| secret.read().map_err(|error| format!("it has no login: {error}"));
        let request = match &self.settings.login {
            Some(InfluxLogin::Token(token)) => {
                request.header(AUTHORIZATION, format!("Token {}", read(token)?.trim()))
            }
            Some(InfluxLogin::Password { username, password }) => {
                request.basic_auth(username, Some(read(password)?))
            }
            None => request,
        };
        let exchange = async {
            let answer = request.send().await?;
            Ok((answer.status(), http::retry_after(&answer), http::text_of(answer).await))
        };
        let (status, wait, body) =
            self.runtime.block_on(exchange).map_err(|it| http::cause(it, url))?;
        let (verdict, body) = (verdict(status, body.trim()), body.trim());
        let words = match verdict {
            Verdict::Refused if status.is_success() => {
                "it answers with a web page; check `url` under [influxdb]".to_owned()
            }
            _ => {
                let reason = String::from_iter(body.chars().take(MAX_REASON_CHARS));
                format!("it answers {status}: {}", printable(&reason))
            }
        };
        let until = wait.map(|wait| Instant::now() + wait.min(LONGEST_ASKED_WAIT).to_std());
        self.busy = until.map(|until| (until, words.clone()));
        Ok((verdict, words))
    }
}
