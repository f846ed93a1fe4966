//! Passwords, which are stored only as salted hashes.

use std::io;
use std::num::NonZeroU32;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use ring::pbkdf2::{self, PBKDF2_HMAC_SHA512};
use serde::{Deserialize, Serialize};

use crate::random::random;

use crate::site::LoginId;

/// A password that a person chose can be guessed, so only slow hashing protects it.
const ROUNDS_FOR_CHOSEN: u32 = 210_000;
/// No guessing finds 120 random bits, so a quick hash is enough, and a thousand devices can log in
/// at once.
const ROUNDS_FOR_GENERATED: u32 = 101;
const DIGEST_BYTES: usize = 64;

/// A salted PBKDF2-SHA512 hash, written as Mosquitto's password file writes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PasswordHash {
    rounds: NonZeroU32,
    salt: Vec<u8>,
    digest: Vec<u8>,
}

impl PasswordHash {
    pub fn of_chosen(password: &str) -> io::Result<PasswordHash> {
        PasswordHash::new(password, ROUNDS_FOR_CHOSEN)
    }

    /// Makes up a password of 120 random bits, and returns it with its hash.
    pub fn generate() -> io::Result<(String, PasswordHash)> {
        const LETTERS: &[u8; 32] = b"abcdefghijkmnpqrstuvwxyz23456789";
        let letter = |byte: u8| char::from(LETTERS[usize::from(byte % 32)]);
        let password: String = random::<24>()?.map(letter).into_iter().collect();
        PasswordHash::new(&password, ROUNDS_FOR_GENERATED).map(|hash| (password, hash))
    }

    pub fn login_id(&self) -> LoginId {
        LoginId(xxhash_rust::xxh3::xxh3_64(&self.digest))
    }

    /// Whether [`PasswordHash::matches`] takes well under a millisecond.
    pub fn is_quick(&self) -> bool {
        self.rounds.get() <= 10 * ROUNDS_FOR_GENERATED
    }

    /// For a chosen password this takes a tenth of a second, and several times that on a board.
    pub fn matches(&self, password: &[u8]) -> bool {
        pbkdf2::verify(PBKDF2_HMAC_SHA512, self.rounds, &self.salt, password, &self.digest).is_ok()
    }

    fn new(password: &str, rounds: u32) -> io::Result<PasswordHash> {
        let rounds = NonZeroU32::new(rounds).unwrap_or(NonZeroU32::MIN);
        let (salt, mut digest) = (random::<12>()?.to_vec(), vec![0; DIGEST_BYTES]);
        pbkdf2::derive(PBKDF2_HMAC_SHA512, rounds, &salt, password.as_bytes(), &mut digest);
        Ok(PasswordHash { rounds, salt, digest })
    }
}

impl TryFrom<String> for PasswordHash {
    type Error = &'static str;

    fn try_from(text: String) -> Result<PasswordHash, &'static str> {
        let parse = || {
            let (rounds, rest) = text.strip_prefix("$7$")?.split_once('$')?;
            let (salt, digest) = rest.split_once('$')?;
            let (rounds, salt) = (rounds.parse().ok()?, BASE64.decode(salt).ok()?);
            let digest = BASE64.decode(digest).ok().filter(|it| it.len() == DIGEST_BYTES)?;
            Some(PasswordHash { rounds, salt, digest })
        };
        parse().ok_or("this is not a hash; set a password with `eaves account add`")
    }
}

impl From<PasswordHash> for String {
    fn from(PasswordHash { rounds, salt, digest }: PasswordHash) -> String {
        format!("$7${rounds}${}${}", BASE64.encode(salt), BASE64.encode(digest))
    }
}
