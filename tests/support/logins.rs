//! Accounts by the thousand, which `eaves account add` would take too long to make.

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use eaves::io::accounts::PasswordHash;
use ring::pbkdf2;
use rumqttc::{Connect, Login};

use super::Peer;

/// One password, which every account of a test has.
#[derive(Clone)]
pub struct Logins {
    password: String,
    /// As the accounts file and Mosquitto's password file both write it.
    pub hash: String,
}

impl Logins {
    pub fn generated() -> Logins {
        let (password, hash) = PasswordHash::generate().unwrap();
        Logins { password, hash: hash.into() }
    }

    /// `eaves account add` hashes a chosen password 210,000 times.
    pub fn chosen(rounds: u32) -> Logins {
        let (password, salt, mut digest) =
            ("a chosen password".to_owned(), b"twelve bytes", [0; 64]);
        let count = rounds.try_into().unwrap();
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA512, count, salt, password.as_bytes(), &mut digest);
        let hash = format!("$7${rounds}${}${}", BASE64.encode(salt), BASE64.encode(digest));
        Logins { password, hash }
    }

    /// The table of an occupant's account, for `accounts.toml`.
    pub fn occupant(&self, name: &str) -> String {
        format!("[{name}]\npassword = '{}'\noccupant = '{name}'\n", self.hash)
    }

    /// The table of an account that may publish any reading.
    pub fn device(&self, name: &str) -> String {
        format!("[{name}]\npassword = '{}'\npublish = ['eaves/in/+']\n", self.hash)
    }

    /// The CONNECT packet of a persistent session whose client id is the account's name.
    pub fn connect(&self, name: &str) -> Connect {
        Connect { login: Some(Login::new(name, &self.password)), ..Peer::persistent(name) }
    }
}

/// Lets this process have as many sockets as the system allows.
pub fn allow_many_sockets() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
}
