//! Sending mail over SMTP. Only this module names lettre.

use std::fmt::Write;

use lettre::Address;
use lettre::address::Envelope;
use lettre::message::header::{HeaderName, HeaderValue};
use lettre::message::{Mailbox, Message, MultiPart};
use lettre::transport::smtp::Error as SmtpError;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{
    AsyncSmtpConnection, Certificate, CertificateStore, TlsParameters,
};
use lettre::transport::smtp::extension::ClientId;

use super::tls::{certificates, install_crypto_provider};
use crate::config::{EmailSettings, Encryption};
use crate::event::printable;
use crate::profile::EmailAddress;
use crate::text::escape_markup;

/// The reply of a server that wants a login or TLS first, which is no fault of the mail.
const LOGIN_REQUIRED: u16 = 530;
const MAX_REPLY_BYTES: usize = 300;

/// It goes as text and as plain HTML. All of its text stays text in both.
#[derive(Clone, Debug)]
pub struct Mail {
    pub to: EmailAddress,
    pub to_name: Option<String>,
    pub subject: String,
    pub paragraphs: Vec<Paragraph>,
    /// The part of its `Message-ID` before the `@`.
    pub id: String,
    /// The `id` of the mail that began its thread.
    pub reply_to: Option<String>,
    pub is_urgent: bool,
}

#[derive(Clone, Debug)]
pub enum Paragraph {
    Text(String),
    Link { label: String, url: String },
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct MailError {
    pub kind: MailErrorKind,
    /// In words, without the recipient's address.
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MailErrorKind {
    /// The server did not answer, or could not be trusted.
    Unreached,
    /// It refuses for now, or refuses the login, which someone may yet mend.
    Temporary,
    /// It will never take this mail.
    Final,
}

/// A session with the server that is ready for mail. It is of no use after an error.
pub struct Connection(AsyncSmtpConnection);

/// Sends one mail on a connection of its own, and returns the server's answer.
pub async fn send(settings: &EmailSettings, mail: Mail) -> Result<String, MailError> {
    let mut connection = Connection::open(settings).await?;
    let answer = connection.send(settings, mail).await?;
    connection.close(settings).await;
    Ok(answer)
}

impl Mail {
    /// A mail that belongs to no thread.
    pub fn new(to: EmailAddress, subject: String, paragraphs: Vec<Paragraph>) -> Mail {
        let id = format!("{:032x}", fastrand::u128(..));
        Mail { to, to_name: None, subject, paragraphs, id, reply_to: None, is_urgent: false }
    }

    fn build(self, settings: &EmailSettings) -> Result<Message, lettre::error::Error> {
        let (from, to) = (address(&settings.from), address(&self.to));
        let message_id = |id: &str| format!("<{id}@{}>", settings.from.parts().1);
        let header = |name, value: &str| {
            HeaderValue::new(HeaderName::new_from_ascii_str(name), value.to_owned())
        };
        let body = MultiPart::alternative_plain_html(self.text(), self.html());
        let mut builder = Message::builder()
            .envelope(Envelope::new(Some(from.clone()), vec![to.clone()])?)
            .from(Mailbox::new(settings.from_name.clone(), from))
            .to(Mailbox::new(self.to_name, to))
            .subject(self.subject.replace(char::is_control, " "))
            .message_id(Some(message_id(&self.id)))
            // It keeps out-of-office replies away.
            .raw_header(header("Auto-Submitted", "auto-generated"));
        if let Some(first) = &self.reply_to {
            builder = builder.in_reply_to(message_id(first)).references(message_id(first));
        }
        if self.is_urgent {
            builder = builder.raw_header(header("Importance", "high"));
        }
        builder.multipart(body)
    }

    fn text(&self) -> String {
        let paragraphs = self.paragraphs.iter().map(|paragraph| match paragraph {
            Paragraph::Text(text) => format!("{text}\n"),
            Paragraph::Link { label, url } => format!("{label}\n{url}\n"),
        });
        Vec::from_iter(paragraphs).join("\n")
    }

    fn html(&self) -> String {
        let mut html = "<!doctype html>\n<html><body>\n".to_owned();
        for paragraph in &self.paragraphs {
            // Writing to a string cannot fail.
            _ = match paragraph {
                Paragraph::Text(text) => {
                    writeln!(html, "<p>{}</p>", escape_markup(text).replace('\n', "<br>\n"))
                }
                Paragraph::Link { label, url } => {
                    writeln!(
                        html,
                        "<p><a href=\"{}\">{}</a></p>",
                        escape_markup(url),
                        escape_markup(label)
                    )
                }
            };
        }
        html + "</body></html>\n"
    }
}

impl Connection {
    pub async fn open(settings: &EmailSettings) -> Result<Connection, MailError> {
        within_timeout(settings, async {
            let EmailSettings { host, port, encryption, .. } = settings;
            let hello = ClientId::Domain(settings.from.parts().1.to_owned());
            let tls = (*encryption == Encryption::Tls).then(|| tls(settings)).transpose()?;
            let server = (host.as_str(), *port);
            let mut smtp =
                AsyncSmtpConnection::connect_tokio1(server, None, &hello, tls, None).await?;
            match (encryption, smtp.can_starttls()) {
                (Encryption::StartTls | Encryption::StartTlsIfOffered, true) => {
                    smtp.starttls(self::tls(settings)?, &hello).await?;
                }
                (Encryption::StartTls, false) => {
                    return Err(unreached("the server offers no STARTTLS, so nothing is sent"));
                }
                _ => {}
            }
            if let (Some(username), Some(password)) = (&settings.username, &settings.password) {
                let unread = |error| unreached(format!("no password for the server: {error}"));
                let login = Credentials::new(username.clone(), password.read().map_err(unread)?);
                smtp.auth(DEFAULT_MECHANISMS, &login).await?;
            }
            Ok(Connection(smtp))
        })
        .await
    }

    /// Returns the server's answer.
    pub async fn send(
        &mut self,
        settings: &EmailSettings,
        mail: Mail,
    ) -> Result<String, MailError> {
        let to = mail.to.clone();
        let unbuilt = |error| MailError { kind: MailErrorKind::Final, cause: format!("{error}") };
        let message = mail.build(settings).map_err(unbuilt)?;
        let refused = |error: SmtpError| {
            let is_final =
                error.is_permanent() && error.status().map(u16::from) != Some(LOGIN_REQUIRED);
            let MailError { kind, cause } = error.into();
            let kind = if is_final { MailErrorKind::Final } else { kind };
            MailError { kind, cause: cause.replace(to.as_str(), "the address") }
        };
        within_timeout(settings, async {
            let answer =
                self.0.send(message.envelope(), &message.formatted()).await.map_err(refused)?;
            Ok(format!("{} {}", answer.code(), printable(answer.first_line().unwrap_or_default())))
        })
        .await
    }

    /// Whether the server still listens, as it may hang up after some mails or some time.
    pub async fn is_alive(&mut self, settings: &EmailSettings) -> bool {
        let answered = tokio::time::timeout(settings.timeout.to_std(), self.0.test_connected());
        answered.await.unwrap_or(false)
    }

    pub async fn close(mut self, settings: &EmailSettings) {
        _ = tokio::time::timeout(settings.timeout.to_std(), self.0.abort()).await;
    }
}

impl From<SmtpError> for MailError {
    fn from(error: SmtpError) -> MailError {
        let detail =
            std::error::Error::source(&error).map_or(error.to_string(), |it| it.to_string());
        let detail = printable(&detail[..detail.floor_char_boundary(MAX_REPLY_BYTES)]);
        match error.status() {
            Some(code) => MailError {
                kind: MailErrorKind::Temporary,
                cause: format!("the server answers {code} {detail}"),
            },
            None => unreached(detail),
        }
    }
}

async fn within_timeout<T>(
    settings: &EmailSettings,
    exchange: impl Future<Output = Result<T, MailError>>,
) -> Result<T, MailError> {
    let outcome = tokio::time::timeout(settings.timeout.to_std(), exchange).await;
    outcome.map_err(|_| unreached(format!("no answer within {}", settings.timeout)))?
}

fn tls(settings: &EmailSettings) -> Result<TlsParameters, MailError> {
    install_crypto_provider();
    let mut builder = TlsParameters::builder(settings.host.clone());
    if let Some(file) = &settings.ca_file {
        builder = builder.certificate_store(CertificateStore::None);
        for authority in certificates(file).map_err(unreached)? {
            builder = builder.add_root_certificate(Certificate::from_der(authority.to_vec())?);
        }
    }
    Ok(builder.build_rustls()?)
}

fn unreached(cause: impl ToString) -> MailError {
    MailError { kind: MailErrorKind::Unreached, cause: cause.to_string() }
}

fn address(checked: &EmailAddress) -> Address {
    let (user, domain) = checked.parts();
    Address::new_dangerous(user, domain)
}
