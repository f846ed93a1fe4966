//! Invitations and confirmations by mail. They hold secrets, so they go past the stored queue.

use serde::{Deserialize, Serialize};

use crate::config::EmailSettings;
use crate::daemon::service::portal::{Invited, Invitee};
use crate::daemon::service::{Error, Handle};
use crate::event::Name;
use crate::io::mail::{self, Mail, MailError, MailErrorKind, Paragraph};
use crate::locale::Locale;
use crate::profile::EmailAddress;
use crate::time::Span;

/// What `eaves occupant invite` asks for.
#[derive(Debug, Serialize, Deserialize)]
pub struct Inviting {
    /// Readings wait while their invitations are made, so they should be few.
    pub occupants: Vec<Name>,
    pub valid: Span,
    pub by_mail: bool,
}

/// Makes the operator's invitations, and mails them if that is asked for.
pub(in crate::daemon) async fn invite(
    handle: &Handle,
    Inviting { occupants, valid, by_mail }: Inviting,
) -> Result<Vec<Invited>, Error> {
    let made = handle.change(move |service| {
        let server = service.portal_config().email.clone().filter(|_| by_mail);
        if by_mail && server.is_none() {
            return Err("there is no mail server; add an [email] table".to_owned().into());
        }
        let invitees = occupants.iter().map(|occupant| service.invite(occupant, valid));
        Ok((server, invitees.collect::<Result<Vec<_>, _>>()?))
    });
    let (server, mut invitees) = made.await?;
    let mailing = async move {
        for invitee in &mut invitees {
            let Some(server) = &server else { break };
            invitee.invited.mailed = Some(match send_invitation(server, invitee).await {
                Err(error) if error.kind != MailErrorKind::Final => {
                    return Err(format!("cannot send mail: {error}").into());
                }
                outcome => outcome.map_err(|error| error.cause),
            });
        }
        Ok(invitees.into_iter().map(|invitee| invitee.invited).collect())
    };
    // The control socket is served on the loop's thread, which a TLS handshake would hold up.
    let runtime = tokio::runtime::Handle::current();
    tokio::task::spawn_blocking(move || runtime.block_on(mailing)).await.or(Err(Error::Stopped))?
}

async fn send_invitation(
    server: &EmailSettings,
    Invitee { invited, address, locale }: &Invitee,
) -> Result<EmailAddress, MailError> {
    let none = || MailError { kind: MailErrorKind::Final, cause: "they have no `email`".into() };
    let (address, label) = (address.clone().ok_or_else(none)?, locale.text("invitation-link", &[]));
    let link = Paragraph::Link { label, url: invited.link.clone() };
    let paragraphs = vec![Paragraph::Text(invited.instructions.clone()), link];
    let mail = Mail::new(address.clone(), locale.text("invitation-subject", &[]), paragraphs);
    mail::send(server, Mail { to_name: invited.name.clone(), ..mail }).await.map(|_| address)
}

/// It holds nothing that an occupant has typed, as the address may be a stranger's.
pub(super) fn confirmation(address: EmailAddress, url: String, locale: &Locale) -> Mail {
    let text = |id| locale.text(id, &[]);
    let link = Paragraph::Link { label: text("confirmation-link"), url };
    let paragraphs = vec![Paragraph::Text(text("confirmation-text")), link];
    Mail::new(address, text("confirmation-subject"), paragraphs)
}

/// Mails a new link to each occupant who has this address.
pub(super) async fn invite_by_address(handle: &Handle, address: EmailAddress) -> Option<()> {
    let made = handle.change(move |service| {
        let settings = service.portal_config().email.clone();
        Ok(settings.map(|settings| (settings, service.invite_by_address(&address))))
    });
    let (settings, invitees) = made.await.ok()??;
    for invitee in &invitees {
        if let Err(why) = send_invitation(&settings, invitee).await {
            tracing::warn!("cannot mail {} a new link: {why}", invitee.invited.occupant);
        }
    }
    Some(())
}
