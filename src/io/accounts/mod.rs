//! The accounts file: who may log in, as which occupant, and which topics each account reaches.

mod password;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use serde::Serialize;

pub use password::PasswordHash;

use crate::config::{Document, Problems, Table};
use crate::event::Name;
use crate::io::mqtt::topic;
use crate::site::{AccountOwner, OccupantAccounts};
use crate::topics::Topic;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Accounts(BTreeMap<Name, Account>);

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Account {
    pub password: PasswordHash,
    /// The occupant for whom the account speaks. A device or a bridge has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub occupant: Option<Name>,
    /// Which of the people who have held that name the account belongs to.
    #[serde(flatten)]
    pub owner: AccountOwner,
    /// Topic filters that the account may use besides those of its occupant.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub publish: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subscribe: Vec<String>,
}

/// All the topic filters that an account may use.
#[derive(Clone, Debug, PartialEq)]
pub struct Permissions {
    pub publish: Vec<String>,
    pub subscribe: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the accounts in {0}: {1}")]
    File(PathBuf, io::Error),
    #[error("{}", .0.errors().map(|problem| problem.brief()).collect::<Vec<_>>().join("; "))]
    Invalid(Problems),
}

/// A value that changes whenever the accounts file does.
#[derive(Clone, Copy, PartialEq)]
pub struct FileVersion {
    inode: u64,
    length: u64,
    changed: (i64, i64),
}

impl FileVersion {
    /// `None` if there is no file.
    pub fn of(path: &Path) -> Result<Option<FileVersion>, Error> {
        let found = if_present(fs::metadata(path)).map_err(|e| Error::File(path.to_owned(), e))?;
        Ok(found.map(|file| FileVersion {
            inode: file.ino(),
            length: file.len(),
            changed: (file.ctime(), file.ctime_nsec()),
        }))
    }
}

impl Accounts {
    /// Reads the file. A missing file holds no accounts.
    pub fn load(path: &Path) -> Result<Accounts, Error> {
        let text = File::open(path).and_then(|file| io::read_to_string(crate::text::decoded(file)));
        let text = if_present(text).map_err(|error| Error::File(path.to_owned(), error))?;
        let mut problems = Problems::default();
        let accounts = Document::new(path, &text.unwrap_or_default()).read(&mut problems, |root| {
            let keys = root.keys();
            keys.filter_map(|key| {
                let name = root.check(key, Name::new(key))?;
                if *name != *key && root.has(&name) {
                    tracing::warn!("the account {name} is there in two encodings; one is ignored");
                    return None;
                }
                Some((name, root.entry_table(key, read_account)??))
            })
            .collect()
        });
        accounts.filter(|_| !problems.has_errors()).map(Accounts).ok_or(Error::Invalid(problems))
    }

    /// Changes the file atomically. A lock keeps two editors from losing each other's change.
    pub fn edit<T>(path: &Path, change: impl FnOnce(&mut Accounts) -> T) -> Result<T, Error> {
        let failed = |error| Error::File(path.to_owned(), error);
        let directory = std::path::absolute(path).map_err(failed)?.with_file_name("");
        fs::create_dir_all(&directory).map_err(failed)?;
        let lock_file = File::create(path.with_added_extension("lock")).map_err(failed)?;
        lock_file.lock().map_err(failed)?;
        let before = Accounts::load(path)?;
        let mut accounts = before.clone();
        let outcome = change(&mut accounts);
        if accounts != before {
            accounts.write(path, &directory).map_err(failed)?;
        }
        Ok(outcome)
    }

    pub fn get(&self, name: &Name) -> Option<&Account> {
        self.0.get(name)
    }

    /// Returns the account that had this name before.
    pub fn insert(&mut self, name: Name, account: Account) -> Option<Account> {
        self.0.insert(name, account)
    }

    pub fn remove(&mut self, name: &Name) -> Option<Account> {
        self.0.remove(name)
    }

    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Account)> {
        self.0.iter()
    }

    /// The accounts of each occupant, and whose they are. One that names no person agrees with any.
    pub fn by_occupant(&self) -> BTreeMap<Name, OccupantAccounts> {
        let mut owners = BTreeMap::<Name, OccupantAccounts>::new();
        for Account { occupant, owner, password, .. } in self.0.values() {
            if let Some(occupant) = occupant {
                let known = owners.entry(occupant.clone()).or_default();
                known.owner = owner.max(&known.owner).clone();
                known.logins.push(password.login_id());
            }
        }
        owners
    }

    /// Removes all accounts of an occupant, and returns their names.
    pub fn remove_occupant(&mut self, occupant: &Name) -> Vec<Name> {
        let theirs = self.0.extract_if(.., |_, it| it.occupant.as_ref() == Some(occupant));
        theirs.map(|(name, _)| name).collect()
    }

    fn write(&self, path: &Path, directory: &Path) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(toml::to_string(self).map_err(io::Error::other)?.as_bytes())?;
        // When root edits the file, the service's own user must still be able to read it. So it
        // takes the owner and mode of the file that it replaces, or else of its directory.
        let template = fs::metadata(path).or_else(|_| fs::metadata(directory))?;
        fchown(&file, Some(template.uid()), Some(template.gid())).ok();
        file.as_file().set_permissions(PermissionsExt::from_mode(template.mode() & 0o640))?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(directory)?.sync_all()
    }
}

impl Account {
    /// The account's own filters, and those of its occupant under the topic prefix.
    pub fn permissions(&self, prefix: &str) -> Permissions {
        let (mut publish, mut subscribe) = (self.publish.clone(), self.subscribe.clone());
        if let Some(occupant) = &self.occupant {
            let occupants = Permissions::of_occupant(occupant, prefix);
            publish.extend(occupants.publish);
            subscribe.extend(occupants.subscribe);
        }
        Permissions { publish, subscribe }
    }
}

impl Permissions {
    /// The topics under the prefix that are an occupant's own.
    pub fn of_occupant(occupant: &str, prefix: &str) -> Permissions {
        let filter = |kind: Topic| kind.of(prefix, &format!("{occupant}/#"));
        Permissions {
            publish: Topic::REQUESTS.map(filter).into(),
            subscribe: Topic::TO_OCCUPANT.map(filter).into(),
        }
    }
}

fn read_account(table: &mut Table) -> Option<Account> {
    let [publish, subscribe] = ["publish", "subscribe"].map(|key| {
        let filters = table.list::<String>(key);
        for filter in filters.iter().filter(|filter| !topic::is_filter(filter)) {
            table.error(key, format!("{filter:?} is not a topic filter like \"sensors/+\""));
        }
        filters
    });
    let occupant = table.get("occupant");
    let is_new = table.get("new_person").unwrap_or(false);
    let owner = AccountOwner { person: table.get("person"), is_new };
    let password = table.require("password", "\"$7$…\"")?;
    Some(Account { password, occupant, owner, publish, subscribe })
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match result {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}
