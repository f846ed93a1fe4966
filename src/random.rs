//! Random bytes for secrets.

use std::io;

pub fn random<const N: usize>() -> io::Result<[u8; N]> {
    let bytes = ring::rand::generate(&ring::rand::SystemRandom::new());
    Ok(bytes.map_err(|_| io::Error::other("the system gives no random numbers"))?.expose())
}
