//! Letting occupants into the portal, and shutting their devices out.

use fast_qr::{ECL, QRBuilder, QRCode};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::denial::Denial;
use crate::daemon::service::access::Subject;
use crate::daemon::service::{Asker, Error, Service};
use crate::event::{Name, Zone};
use crate::locale::{Language, Locale};
use crate::profile::{EmailAddress, Standing};
use crate::site::portal::{Device, Invitation, Inviter, Limited, Token, TokenHash};
use crate::time::Span;

/// How long a link is valid that someone has asked for in the portal.
const ASKED_LINK_LASTS: SignedDuration = SignedDuration::from_hours(1);
/// The most occupants with one address who get a link at one request.
const MAX_SHARING_AN_ADDRESS: usize = 10;

const NO_OCCUPANT: &str = "is not an occupant; `eaves occupant list` shows who is";

/// An invitation that has just been made. Nothing else holds its link.
#[derive(Clone, Serialize, Deserialize)]
pub struct Invited {
    pub occupant: Name,
    pub name: Option<String>,
    pub home: Option<Zone>,
    pub link: String,
    pub expires: Timestamp,
    /// What it is for and how long it lasts, in the occupant's language.
    pub instructions: String,
    /// If it was to be mailed, the address that has it, or why none has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mailed: Option<Result<EmailAddress, String>>,
}

/// An invitation, with what it takes to mail it.
pub struct Invitee {
    pub invited: Invited,
    pub address: Option<EmailAddress>,
    pub locale: Locale,
}

impl Invited {
    pub fn qr_code(&self) -> std::io::Result<QRCode> {
        QRBuilder::new(&*self.link).ecl(ECL::M).build().map_err(std::io::Error::other)
    }
}

impl Service<'_> {
    /// For someone who has yet to move in, `valid` counts from the day on which they do.
    pub fn invite(&mut self, occupant: &Name, valid: Span) -> Result<Invitee, Error> {
        self.asker.permit(Subject::Site)?;
        let tenancy = self.parts.site.tenancy(occupant);
        let refusal = match tenancy.standing {
            Standing::Unlisted => NO_OCCUPANT,
            Standing::Left => "has moved out",
            Standing::Coming | Standing::Present => {
                let from = tenancy.since.unwrap_or_default().max(self.now.wall);
                let valid = SignedDuration::from_millis(valid.0);
                let expires = from.saturating_add(valid).unwrap_or(Timestamp::MAX);
                return self.add_invitation(occupant, expires, Inviter::Operator);
            }
        };
        Err(format!("{occupant} {refusal}").into())
    }

    /// Invites the occupants who have this address, for a mail to it.
    pub fn invite_by_address(&mut self, address: &EmailAddress) -> Vec<Invitee> {
        let (now, mut invitees) = (self.now, Vec::new());
        let occupants = self.parts.site.occupants_at(address);
        for (occupant, address) in occupants.into_iter().take(MAX_SHARING_AN_ADDRESS) {
            if self.parts.site.admit_visit(now, &occupant, Limited::Invitations, 1)
                && let Ok(invitee) =
                    self.add_invitation(&occupant, now.wall + ASKED_LINK_LASTS, Inviter::Visitor)
            {
                invitees.push(Invitee { address: Some(address), ..invitee });
            }
        }
        invitees
    }

    fn add_invitation(
        &mut self,
        occupant: &Name,
        expires: Timestamp,
        inviter: Inviter,
    ) -> Result<Invitee, Error> {
        let site = &mut *self.parts.site;
        let no_portal = || "there is no portal; add a [portal] table and restart".to_owned();
        let url = site.config().portal.as_ref().ok_or_else(no_portal)?.url.clone();
        let token = Token::generate().map_err(|error| error.to_string())?;
        let invitation = Invitation { token: token.hash(), expires, inviter };
        site.edit_portal_account(occupant, |account| account.invite(invitation));
        let (config, locale) = (site.config(), site.locale(occupant));
        let listed = config.occupants.named.get(occupant);
        let until = locale.time(expires, self.now.wall, &config.gateway.timezone);
        let invited = Invited {
            occupant: occupant.clone(),
            name: listed.and_then(|it| it.name.clone()),
            home: listed.and_then(|it| it.home.clone()),
            // A browser keeps the fragment to itself, so no proxy can log it.
            link: format!("{url}#invitation={}", token.expose()),
            expires,
            instructions: locale.text("invitation-instructions", &[("until", until.into())]),
            mailed: None,
        };
        let address = site.preferences(occupant).email;
        self.log_portal_change(occupant, "invited", "was invited to the portal");
        Ok(Invitee { invited, address, locale })
    }

    /// Uses an invitation up for a new session. Someone who has no language yet takes their
    /// browser's, so that their messages are in the language of their page.
    pub fn log_in(
        &mut self,
        invitation: &TokenHash,
        session: TokenHash,
        label: String,
        language: Option<Language>,
    ) -> Result<(), Denial> {
        let (now, site) = (self.now.wall, &mut *self.parts.site);
        let occupant = site.portal_token_owner(invitation).ok_or(Denial::Unknown)?;
        let language = language.filter(|_| site.preferences(&occupant).language.is_none());
        let device = Device { session, label, since: now, used: now, push: None };
        site.edit_portal_account(&occupant, |account| {
            account.accept_invitation(invitation, device).then_some(()).ok_or(Denial::Unknown)?;
            account.preferences.language = account.preferences.language.take().or(language);
            Ok::<_, Denial>(())
        })?;
        self.asker = Asker::Occupant(occupant.clone());
        self.log_portal_change(&occupant, "logged-in", "logged a device in");
        Ok(())
    }

    /// Logs out a device of the occupant of `session`. No limit of rate applies, or whoever has
    /// their lost phone could use that up to stay in.
    pub fn log_out(&mut self, session: &TokenHash, device: &TokenHash) -> Result<(), Denial> {
        let site = &mut *self.parts.site;
        let occupant = site.resume_session(self.now, session).ok_or(Denial::Unknown)?;
        site.portal_account(&occupant).and_then(|it| it.device(device)).ok_or(Denial::NotFound)?;
        self.end_session(device);
        Ok(())
    }

    /// Whoever presents a session may end it.
    pub fn end_session(&mut self, session: &TokenHash) {
        let Some(occupant) = self.parts.site.resume_session(self.now, session) else { return };
        self.parts.site.edit_portal_account(&occupant, |account| {
            account.devices.retain(|device| device.session != *session);
        });
        self.asker = Asker::Occupant(occupant.clone());
        self.log_portal_change(&occupant, "logged-out", "logged a device out");
    }

    pub fn confirm_address(&mut self, token: &TokenHash) -> Result<(), Denial> {
        let (now, site) = (self.now.wall, &mut *self.parts.site);
        let occupant = site.portal_token_owner(token).ok_or(Denial::Unknown)?;
        if !site.edit_portal_account(&occupant, |account| account.confirm_address(now, token)) {
            return Err(Denial::Unknown);
        }
        self.asker = Asker::Occupant(occupant.clone());
        self.log_portal_change(&occupant, "confirmed-address", "confirmed an e-mail address");
        Ok(())
    }

    /// Ends all of an occupant's sessions and invitations. Returns how many devices they had.
    pub fn shut_out(&mut self, occupant: &Name) -> Result<usize, Error> {
        self.asker.permit(Subject::Site)?;
        let site = &mut *self.parts.site;
        if !site.occupant_names().any(|known| known == occupant) {
            return Err(format!("{occupant} {NO_OCCUPANT}").into());
        }
        let devices = site.edit_portal_account(occupant, |account| account.shut_out());
        self.log_portal_change(occupant, "logged-out", "was logged out on every device");
        Ok(devices)
    }
}
