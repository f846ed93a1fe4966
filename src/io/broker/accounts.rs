//! The accounts file: who may log in to the embedded broker, and which topics each reaches.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::num::NonZeroU32;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use ring::pbkdf2::{self, PBKDF2_HMAC_SHA512};
use serde::{Deserialize, Serialize};

use crate::config::{Document, Problems, Table};
use crate::event::Name;
use crate::io::mqtt::topic;

/// An occupant's topics, under the prefix and before their name.
const OCCUPANT_PUBLISHES: [&str; 3] = ["profiles", "ack", "pause"];
const OCCUPANT_SUBSCRIBES: [&str; 3] = ["notify", "replies", "state"];

#[derive(Debug, Default, Serialize)]
pub struct Accounts(pub BTreeMap<Name, Account>);

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Account {
    pub password: Hash,
    /// The occupant whose topics the account reaches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub occupant: Option<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub publish: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subscribe: Vec<String>,
}

/// A salted PBKDF2-SHA512 hash, written as Mosquitto's password file writes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Hash {
    rounds: NonZeroU32,
    salt: Vec<u8>,
    digest: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the accounts in {0}: {1}")]
    File(PathBuf, io::Error),
    #[error("{}", .0.errors().map(|problem| problem.brief()).collect::<Vec<_>>().join("; "))]
    Invalid(Problems),
}

/// Changes whenever the file does.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Version(u64, u64, i64, i64);

impl Version {
    pub fn of(path: &Path) -> Result<Option<Version>, Error> {
        let found = if_present(fs::metadata(path)).map_err(|e| Error::File(path.to_owned(), e))?;
        Ok(found.map(|file| Version(file.ino(), file.len(), file.ctime(), file.ctime_nsec())))
    }
}

impl Accounts {
    /// Without a file there are none.
    pub fn load(path: &Path) -> Result<Accounts, Error> {
        let text = File::open(path).and_then(|file| io::read_to_string(crate::text::decoded(file)));
        let text = if_present(text).map_err(|error| Error::File(path.to_owned(), error))?;
        let mut problems = Problems::default();
        let accounts = Document::new(path, &text.unwrap_or_default()).read(&mut problems, |root| {
            let names = root.keys();
            let each =
                |key| Some((root.check(key, Name::new(key))?, root.entry_table(key, account)??));
            names.filter_map(each).collect()
        });
        accounts.filter(|_| !problems.has_errors()).map(Accounts).ok_or(Error::Invalid(problems))
    }

    /// Changes the file, one editor at a time and all or nothing.
    pub fn edit<T>(path: &Path, change: impl FnOnce(&mut Accounts) -> T) -> Result<T, Error> {
        let failed = |error| Error::File(path.to_owned(), error);
        let directory = std::path::absolute(path).map_err(failed)?.with_file_name("");
        fs::create_dir_all(&directory).map_err(failed)?;
        let turn = File::create(path.with_added_extension("lock")).map_err(failed)?;
        turn.lock().map_err(failed)?;
        let mut accounts = Accounts::load(path)?;
        let before = accounts.0.clone();
        let outcome = change(&mut accounts);
        if accounts.0 != before {
            accounts.replace(path, &directory).map_err(failed)?;
        }
        Ok(outcome)
    }

    fn replace(&self, path: &Path, directory: &Path) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(toml::to_string(self).map_err(io::Error::other)?.as_bytes())?;
        // Run as root, this must still leave a file that the service's own user can read.
        let model = fs::metadata(path).or_else(|_| fs::metadata(directory))?;
        fchown(&file, Some(model.uid()), Some(model.gid())).ok();
        file.as_file().set_permissions(PermissionsExt::from_mode(model.mode() & 0o640))?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(directory)?.sync_all()
    }
}

fn account(table: &mut Table) -> Option<Account> {
    let [publish, subscribe] = ["publish", "subscribe"].map(|key| {
        let filters = table.list::<String>(key);
        for filter in filters.iter().filter(|filter| !topic::is_filter(filter)) {
            table.error(key, format!("{filter:?} is not a topic filter like \"sensors/+\""));
        }
        filters
    });
    let occupant = table.get("occupant");
    Some(Account {
        password: table.require("password", "\"$7$…\"")?, occupant, publish, subscribe
    })
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match result {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}

impl Account {
    /// The account with its occupant's topics among the filters.
    pub fn expanded(mut self, prefix: &str) -> Account {
        if let Some(occupant) = &self.occupant {
            let own = |kind| format!("{prefix}/{kind}/{occupant}/#");
            self.publish.extend(OCCUPANT_PUBLISHES.map(own));
            self.subscribe.extend(OCCUPANT_SUBSCRIBES.map(own));
        }
        self
    }
}

impl Hash {
    /// For a password that a person chose, which only slow hashing protects.
    pub fn of_chosen(password: &str) -> io::Result<Hash> {
        Hash::new(password, 210_000)
    }

    /// A new password of 120 random bits, and its hash. No guessing finds such a password, so it
    /// is hashed quickly, and a thousand devices can log in at once.
    pub fn generate() -> io::Result<(String, Hash)> {
        const LETTERS: &[u8; 32] = b"abcdefghijkmnpqrstuvwxyz23456789";
        let letter = |byte: u8| char::from(LETTERS[usize::from(byte % 32)]);
        let password: String = random::<24>()?.map(letter).into_iter().collect();
        Hash::new(&password, 101).map(|hash| (password, hash))
    }

    pub fn matches(&self, password: &[u8]) -> bool {
        pbkdf2::verify(PBKDF2_HMAC_SHA512, self.rounds, &self.salt, password, &self.digest).is_ok()
    }

    fn new(password: &str, rounds: u32) -> io::Result<Hash> {
        let rounds = NonZeroU32::new(rounds).unwrap_or(NonZeroU32::MIN);
        let (salt, mut digest) = (random::<12>()?.to_vec(), vec![0; 64]);
        pbkdf2::derive(PBKDF2_HMAC_SHA512, rounds, &salt, password.as_bytes(), &mut digest);
        Ok(Hash { rounds, salt, digest })
    }
}

fn random<const N: usize>() -> io::Result<[u8; N]> {
    let bytes = ring::rand::generate(&ring::rand::SystemRandom::new());
    Ok(bytes.map_err(|_| io::Error::other("the system gives no random numbers"))?.expose())
}

impl TryFrom<String> for Hash {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Hash, &'static str> {
        let parse = || {
            let (rounds, rest) = text.strip_prefix("$7$")?.split_once('$')?;
            let (salt, digest) = rest.split_once('$')?;
            let digest = BASE64.decode(digest).ok().filter(|digest| digest.len() == 64)?;
            Some(Hash { rounds: rounds.parse().ok()?, salt: BASE64.decode(salt).ok()?, digest })
        };
        parse().ok_or("this is not a hash; set a password with `eaves account add`")
    }
}

impl From<Hash> for String {
    fn from(Hash { rounds, salt, digest }: Hash) -> String {
        format!("$7${rounds}${}${}", BASE64.encode(salt), BASE64.encode(digest))
    }
}
