//! Who may log in, and which topics they reach.
//!
//! The hash of a chosen password takes too long for the gateway's loop, so it is handed out as a
//! [`PasswordCheck`]. The outcome is remembered: a client that gave up waiting gets in at once when
//! it dials again, and one that keeps trying an old password costs no more hashing.

use std::sync::Arc;

use foldhash::HashMap;
use ring::digest::{SHA256, digest};

use crate::event::Name;
use crate::io::accounts::{Accounts, PasswordHash, Permissions};
use crate::io::mqtt::topic::covers;
use crate::site::LockOut;

/// Whom a client has logged in as.
#[derive(Debug, PartialEq)]
pub struct Identity {
    /// `None` on a broker without accounts.
    pub account: Option<Arc<str>>,
    pub occupant: Option<Name>,
    /// Whether it reads only its occupant's topics. Tighter limits hold for such an account than
    /// for one that the operator gave filters, which may serve a thousand devices.
    pub is_occupant_only: bool,
    /// `None` allows everything.
    permissions: Option<Permissions>,
}

pub struct Authenticator {
    /// `None` while anyone may come in.
    accounts: Option<HashMap<Arc<str>, KnownAccount>>,
    anonymous: Arc<Identity>,
    lock_out: LockOut,
}

struct KnownAccount {
    identity: Arc<Identity>,
    hash: PasswordHash,
    /// The password that a slow check found right, and the last that one found wrong.
    right: Option<Fingerprint>,
    wrong: Option<Fingerprint>,
    failed_checks: u32,
}

/// A quick digest of a password, which is only ever in memory.
type Fingerprint = [u8; 32];

pub enum Verdict {
    Admitted(Arc<Identity>),
    Refused,
    /// It takes a [`PasswordCheck`] to tell.
    Unknown,
}

pub struct PasswordCheck {
    account: Arc<str>,
    hash: PasswordHash,
    password: String,
    is_right: bool,
}

impl Identity {
    pub fn may_publish(&self, topic: &str) -> bool {
        (self.permissions.as_ref())
            .is_none_or(|allowed| allowed.publish.iter().any(|filter| covers(filter, topic)))
    }

    /// Takes a topic, or a filter that may be shared.
    pub fn may_read(&self, filter: &str) -> bool {
        let filter = split_shared(filter).1;
        self.permissions.as_ref().is_none_or(|allowed| {
            allowed.subscribe.iter().any(|allowed| covers(split_shared(allowed).1, filter))
        })
    }
}

/// Parts `$share/GROUP/FILTER` into the group and the filter. Any other filter has no group.
pub fn split_shared(filter: &str) -> (Option<&str>, &str) {
    match filter.strip_prefix("$share/").and_then(|rest| rest.split_once('/')) {
        Some((group, filter)) => (Some(group), filter),
        None => (None, filter),
    }
}

impl Authenticator {
    /// Lets anyone in until it is given accounts.
    pub fn open() -> Authenticator {
        let anonymous =
            Identity { account: None, occupant: None, is_occupant_only: false, permissions: None };
        Authenticator {
            accounts: None,
            anonymous: Arc::new(anonymous),
            lock_out: LockOut::default(),
        }
    }

    /// From now on only these accounts get in. `prefix` begins the topics of occupants.
    pub fn set_accounts(&mut self, accounts: &Accounts, prefix: &str) {
        let mut earlier = self.accounts.take().unwrap_or_default();
        let known = accounts.iter().map(|(name, account)| {
            let name = Arc::<str>::from(name.as_str());
            let identity = Identity {
                account: Some(name.clone()),
                occupant: account.occupant.clone(),
                is_occupant_only: account.occupant.is_some() && account.subscribe.is_empty(),
                permissions: Some(account.permissions(prefix)),
            };
            let unchanged = (earlier.remove(&name))
                .filter(|known| *known.identity == identity && known.hash == account.password);
            let known = unchanged.unwrap_or_else(|| KnownAccount {
                identity: Arc::new(identity),
                hash: account.password.clone(),
                right: None,
                wrong: None,
                failed_checks: 0,
            });
            (name, known)
        });
        self.accounts = Some(known.collect());
    }

    /// From now on these accounts count as not there.
    pub fn lock_out(&mut self, lock_out: LockOut) {
        self.lock_out = lock_out;
    }

    /// The identity that an account has now. One that does not exist may do nothing.
    pub fn identity(&self, account: Option<&str>) -> Arc<Identity> {
        match self.known(account) {
            Some(known) => known.identity.clone(),
            None if self.accounts.is_none() && account.is_none() => self.anonymous.clone(),
            None => Arc::new(Identity {
                account: account.map(Arc::from),
                occupant: None,
                is_occupant_only: false,
                permissions: Some(Permissions { publish: Vec::new(), subscribe: Vec::new() }),
            }),
        }
    }

    /// Whether the account is still what it was when it got this identity.
    pub fn is_current(&self, identity: &Arc<Identity>) -> bool {
        Arc::ptr_eq(identity, &self.identity(identity.account.as_deref()))
    }

    pub fn has_account(&self, account: Option<&str>) -> bool {
        self.known(account).is_some()
    }

    pub fn verdict(&mut self, account: &str, password: &str) -> Verdict {
        let Some(accounts) = &mut self.accounts else {
            return Verdict::Admitted(self.anonymous.clone());
        };
        let Some(known) = accounts.get_mut(account).filter(|it| !it.is_barred(&self.lock_out))
        else {
            return Verdict::Refused;
        };
        let is_right = match Some(fingerprint(password)) {
            _ if known.hash.is_quick() => known.hash.matches(password.as_bytes()),
            tried if tried == known.right => true,
            tried if tried == known.wrong => false,
            _ => {
                // While the right password is remembered, guesses could be tried at full speed.
                known.right = None;
                return Verdict::Unknown;
            }
        };
        if is_right { Verdict::Admitted(known.identity.clone()) } else { Verdict::Refused }
    }

    /// The check to make next, of these accounts and passwords that wait in order. Accounts with
    /// failed checks come last, so that guessing at one keeps no other waiting.
    pub fn next_check<'a>(
        &self,
        waiting: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Option<PasswordCheck> {
        let (known, password) = waiting
            .filter_map(|(account, password)| Some((self.known(Some(account))?, password)))
            .min_by_key(|(known, _)| known.failed_checks)?;
        let (account, hash) = (known.identity.account.clone()?, known.hash.clone());
        Some(PasswordCheck { account, hash, password: password.to_owned(), is_right: false })
    }

    /// Takes note of a check that has been run.
    pub fn learn(&mut self, check: &PasswordCheck) {
        let known = self.accounts.as_mut().and_then(|all| all.get_mut(&check.account));
        let Some(known) = known.filter(|known| known.hash == check.hash) else { return };
        if check.is_right {
            known.right = Some(fingerprint(&check.password));
        } else {
            known.wrong = Some(fingerprint(&check.password));
            known.failed_checks = known.failed_checks.saturating_add(1);
        }
    }

    fn known(&self, account: Option<&str>) -> Option<&KnownAccount> {
        // A session from a store of format 1 has its account as it was typed.
        let known = self.accounts.as_ref()?.get(&*crate::text::canonical(account?));
        known.filter(|known| !known.is_barred(&self.lock_out))
    }
}

impl KnownAccount {
    fn is_barred(&self, lock_out: &LockOut) -> bool {
        let occupant = self.identity.occupant.as_ref();
        occupant.is_some_and(|occupant| lock_out.bars(occupant, self.hash.login_id()))
    }
}

impl PasswordCheck {
    pub fn is_for(&self, account: &str, password: &str) -> bool {
        *self.account == *account && self.password == password
    }

    /// Blocks for as long as the hashing takes.
    pub fn run(self) -> PasswordCheck {
        PasswordCheck { is_right: self.hash.matches(self.password.as_bytes()), ..self }
    }
}

fn fingerprint(password: &str) -> Fingerprint {
    let mut fingerprint = Fingerprint::default();
    fingerprint.copy_from_slice(digest(&SHA256, password.as_bytes()).as_ref());
    fingerprint
}
