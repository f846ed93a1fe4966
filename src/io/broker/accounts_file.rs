//! Follows the accounts file, and decides whether the broker may do without one.

use std::path::PathBuf;

use super::{Setup, StartError};
use crate::io::accounts::{self, Accounts, FileVersion};
use crate::saved::{Changes, Namespace, Saved};

const NAMESPACE: Namespace = "broker";
/// The key of the record that says that this store has been used with accounts.
const HAD_ACCOUNTS: &str = "had-accounts";

pub struct AccountsFile {
    path: PathBuf,
    version: Option<FileVersion>,
    /// Whether the file's metadata could be read the last time, so that `version` holds.
    is_readable: bool,
    requires_login: bool,
    /// What the store says of `requires_login`.
    stored_requires_login: bool,
    error: Option<String>,
}

impl AccountsFile {
    /// Also returns the accounts, unless anyone may come in. `has_logins` says whether a stored
    /// session belongs to an account, which is all that format 1 of the store tells of accounts.
    pub fn open(
        setup: &Setup,
        saved: &Saved,
        has_logins: bool,
    ) -> Result<(AccountsFile, Option<Accounts>), StartError> {
        let (path, settings) = (setup.accounts_file.clone(), &setup.settings);
        let (version, accounts) = (FileVersion::of(&path)?, Accounts::load(&path)?);
        if let Some(address) = settings.exposed().filter(|_| accounts.iter().next().is_none()) {
            return Err(StartError::NoAccounts(address));
        }
        // A store that was restored without its accounts must not show its queues to anyone.
        let stored = saved.get(NAMESPACE, HAD_ACCOUNTS);
        let requires_login = version.is_some()
            || settings.accounts.is_some()
            || (stored.unwrap_or(has_logins) && !settings.allow_anonymous);
        let stored_requires_login = stored.unwrap_or(false);
        let file = AccountsFile {
            path,
            version,
            is_readable: true,
            requires_login,
            stored_requires_login,
            error: None,
        };
        file.log_trouble();
        Ok((file, requires_login.then_some(accounts)))
    }

    /// The accounts, if they have changed. A file with errors leaves them as they were.
    pub fn refresh(&mut self) -> Option<Accounts> {
        let was_open = !self.requires_login;
        let read = self.read_if_changed()?;
        self.requires_login = true;
        let error = read.as_ref().err().map(ToString::to_string);
        if std::mem::replace(&mut self.error, error) != self.error || read.is_ok() {
            self.log_trouble();
        }
        read.ok().or(was_open.then(Accounts::default))
    }

    /// Why clients may be unable to log in.
    pub fn trouble(&self) -> Option<String> {
        match &self.error {
            Some(error) => Some(format!("the accounts stay as they were: {error}")),
            None => (self.requires_login && self.version.is_none()).then(|| {
                format!(
                    "nobody can log in to the embedded broker, as {} is missing; put it back, or \
                     run `eaves account add NAME`",
                    self.path.display()
                )
            }),
        }
    }

    /// Says whether there was anything to store.
    pub fn save(&mut self, changes: &mut Changes) -> bool {
        let is_outdated = self.stored_requires_login != self.requires_login;
        if is_outdated {
            self.stored_requires_login = self.requires_login;
            changes.put(NAMESPACE, HAD_ACCOUNTS, &self.requires_login);
        }
        is_outdated
    }

    fn read_if_changed(&mut self) -> Option<Result<Accounts, accounts::Error>> {
        match FileVersion::of(&self.path) {
            Ok(version) if version == self.version && self.is_readable => None,
            Ok(version) => {
                (self.version, self.is_readable) = (version, true);
                Some(Accounts::load(&self.path))
            }
            Err(error) => {
                self.is_readable = false;
                Some(Err(error))
            }
        }
    }

    fn log_trouble(&self) {
        self.trouble().into_iter().for_each(|trouble| tracing::error!("{trouble}"));
    }
}
