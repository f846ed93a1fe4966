//! E-mail: an occupant's notifications, through the server of the `[email]` table.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use tokio::sync::Semaphore;
use xxhash_rust::xxh3::xxh3_64;

use super::channel::{Channel, Recipient, Sending};
use super::letter::{Attempt, Letter};
use super::retry::{Failure, FailureKind};
use crate::config::EmailSettings;
use crate::event::Name;
use crate::io::mail::{Connection, Mail, MailError, MailErrorKind, Paragraph};
use crate::messages::{NoticeKind, Summary};
use crate::profile::{ChannelKind, EmailAddress, Priority};
use crate::site::Site;

const MAX_LINES: usize = 100;
/// Room for the longest `message` of a profile.
const LINE_BYTES: usize = 2400;
const MAX_LINKS: usize = 20;

/// One for each kind of [`Attempt`], in its order. Servers allow a sender only a few connections.
static POOLS: LazyLock<[Pool; 3]> = LazyLock::new(|| [2, 2, 1].map(Pool::new));

struct EmailChannel {
    settings: Arc<EmailSettings>,
    address: EmailAddress,
    name: Option<String>,
}

struct Pool {
    turns: Semaphore,
    /// Each mail holds a clone while it waits for its turn.
    waiting: Arc<()>,
    /// Connections that are kept for those mails.
    idle: Mutex<Vec<(Arc<EmailSettings>, Connection)>>,
}

pub(super) fn recipients(site: &Site, occupant: &Name) -> Vec<Recipient> {
    let recipient = |settings: Arc<EmailSettings>| {
        let address = site.preferences(occupant).email?;
        let name = site.config().occupants.named.get(occupant).and_then(|it| it.name.clone());
        Some(Recipient {
            kind: ChannelKind::Email,
            label: None,
            address: xxh3_64(address.as_str().to_lowercase().as_bytes()),
            settings: xxh3_64(format!("{settings:?}").as_bytes()),
            quiet: settings.quiet,
            channel: Arc::new(EmailChannel { settings, address, name }),
        })
    };
    Vec::from_iter(site.config().email.clone().and_then(recipient))
}

impl Channel for EmailChannel {
    fn send(self: Arc<Self>, letter: &Letter) -> Sending {
        let (mail, attempt) = (self.compose(letter), letter.attempt);
        Box::pin(async move { Ok(Pool::of(attempt).send(&self.settings, mail).await?) })
    }
}

impl EmailChannel {
    fn compose(&self, letter: &Letter) -> Mail {
        let Summary { lines, rest } =
            letter.wording().summary(letter.digest, MAX_LINES, LINE_BYTES);
        let (mut paragraphs, mut links) = (Vec::new(), 0);
        for line in &lines {
            paragraphs.push(Paragraph::Text(line.text.clone()));
            if links < MAX_LINKS
                && let Some(offer) = letter.offer(line.notice)
            {
                let (label, url) = (letter.page_label(&offer), offer.link.page());
                paragraphs.push(Paragraph::Link { label, url });
                links += 1;
            }
        }
        paragraphs.extend(rest.map(Paragraph::Text));
        // A mail that is sent again after a crash has the same id, so mail programs show it once.
        let occupant = xxh3_64(letter.to.occupant.as_bytes());
        let mut mail = Mail {
            to: self.address.clone(),
            to_name: self.name.clone(),
            subject: letter.title(),
            paragraphs,
            id: format!("{}.{occupant:x}", letter.digest.id().replace("..", "_")),
            reply_to: None,
            is_urgent: letter.is_alarm(),
        };
        if let [only] = &lines[..]
            && letter.priority != Priority::Low
        {
            // Some mail programs keep a thread together only while its subject stays the same.
            let notice = only.notice;
            mail.subject = format!("[{}] {}", letter.to.gateway, notice.heading(&letter.to.locale));
            // An outage is raised again with a higher priority, and that mail needs its own id.
            let start = if notice.is_outage { letter.priority.name() } else { "alert" };
            let thread = notice.alert.map(|alert| format!("{start}-{alert}.{occupant:x}"));
            match (thread, notice.kind) {
                (Some(thread), NoticeKind::Raised) if letter.digest.count() == 1 => {
                    mail.id = thread
                }
                (thread, NoticeKind::Raised | NoticeKind::Escalated | NoticeKind::Match) => {
                    mail.reply_to = thread;
                }
                (thread, _) => {
                    (mail.reply_to, mail.subject) = (thread, format!("Re: {}", mail.subject))
                }
            }
        }
        mail
    }
}

impl Pool {
    fn new(connections: usize) -> Pool {
        Pool { turns: Semaphore::new(connections), waiting: Arc::new(()), idle: Mutex::default() }
    }

    fn of(attempt: Attempt) -> &'static Pool {
        &POOLS[attempt as usize]
    }

    async fn send(&self, settings: &Arc<EmailSettings>, mail: Mail) -> Result<String, MailError> {
        let waiting = self.waiting.clone();
        let turn = self.turns.acquire().await;
        drop(waiting);
        // Boxed, so that the mails which wait for their turn take little memory.
        Box::pin(async {
            let mut connection = self.connect(settings).await?;
            let answer = connection.send(settings, mail).await?;
            if Arc::strong_count(&self.waiting) > 1 + self.idle().len() {
                self.idle().push((settings.clone(), connection));
            } else {
                // The mail is delivered, and must not wait for the server's goodbye to count so.
                let settings = settings.clone();
                tokio::spawn(async move { connection.close(&settings).await });
            }
            drop(turn);
            Ok(answer)
        })
        .await
    }

    async fn connect(&self, settings: &Arc<EmailSettings>) -> Result<Connection, MailError> {
        let kept = self.idle().pop().filter(|(made_with, _)| made_with == settings);
        if let Some((_, mut connection)) = kept
            && connection.is_alive(settings).await
        {
            return Ok(connection);
        }
        Connection::open(settings).await
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(Arc<EmailSettings>, Connection)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl From<MailError> for Failure {
    fn from(MailError { kind, cause }: MailError) -> Failure {
        let kind = match kind {
            MailErrorKind::Unreached => FailureKind::Unreached,
            MailErrorKind::Temporary => FailureKind::Refused { retry_after: None },
            MailErrorKind::Final => FailureKind::Final,
        };
        Failure { kind, cause, answer: None }
    }
}
