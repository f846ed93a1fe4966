//! Posting lines to the server.

use std::time::Duration;

use reqwest::Client;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE};
use tokio::runtime::{Builder, Runtime};

use crate::config::{InfluxLogin, InfluxSettings, Secret};
use crate::event::printable;
use crate::io::http;

const TIMEOUT: Duration = Duration::from_secs(30);
/// How much of the server's reason is shown.
const MAX_REASON_CHARS: usize = 300;

pub(super) struct Server {
    settings: InfluxSettings,
    client: Client,
    runtime: Runtime,
}

pub(super) enum Taken {
    All,
    /// The server has stored what it can, and will never take the rest, for this reason.
    Some(String),
}

impl Server {
    pub fn new(settings: &InfluxSettings) -> Result<Server, String> {
        let url = &settings.write_url.0;
        let client = http::client(url.scheme() == "https").map_err(|it| http::cause(it, url))?;
        let runtime =
            Builder::new_current_thread().enable_all().build().map_err(|it| it.to_string())?;
        Ok(Server { settings: settings.clone(), client, runtime })
    }

    pub fn settings(&self) -> &InfluxSettings {
        &self.settings
    }

    pub fn post(&self, lines: String) -> Result<Taken, String> {
        let url = &self.settings.write_url.0;
        let request = self.client.post(url.clone()).timeout(TIMEOUT);
        let request = request.header(CONTENT_TYPE, "text/plain; charset=utf-8").body(lines);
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
            let mut answer = request.send().await?;
            Ok((answer.status(), answer.chunk().await.ok().flatten().unwrap_or_default()))
        };
        let (status, body) = self.runtime.block_on(exchange).map_err(|it| http::cause(it, url))?;
        let reason =
            String::from_iter(String::from_utf8_lossy(&body).trim().chars().take(MAX_REASON_CHARS));
        let answer = format!("it answers {status}: {}", printable(&reason));
        match status.as_u16() {
            200..300 => Ok(Taken::All),
            // Points older than its retention, or of another type than it has for the field. Any
            // other refusal can be mended, and the readings wait for that.
            400 | 422 if reason.contains("partial write") => Ok(Taken::Some(answer)),
            _ => Err(answer),
        }
    }
}
