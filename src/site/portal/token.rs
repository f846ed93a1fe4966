//! The secrets of invitations, sessions and confirmations. Only their hashes are kept.

use std::io;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use crate::random::random;

/// 128 random bits, as text for a URL or a cookie. It has no `Debug`, so that it is never logged.
#[derive(Clone, Deserialize)]
pub struct Token(String);

/// No guessing finds a [`Token`], so a quick hash without salt is enough.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TokenHash(Arc<str>);

impl Token {
    pub fn generate() -> io::Result<Token> {
        Ok(Token(BASE64.encode(random::<16>()?)))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    pub fn hash(&self) -> TokenHash {
        TokenHash::of(&self.0)
    }
}

impl TokenHash {
    pub fn of(token: &str) -> TokenHash {
        TokenHash(BASE64.encode(digest(&SHA256, token.as_bytes())).into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
