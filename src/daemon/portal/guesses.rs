//! How often the machine at one address may try a token or an e-mail address.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use foldhash::HashMap;

use crate::allowance::{Allowance, Rate};
use crate::time::Tick;

const RATE: Rate = Rate { per_day: 8_640, burst: 20 };
/// The most addresses that are told apart. Those beyond it share one allowance.
const MAX_CLIENTS: usize = 4096;

pub(super) struct Guesses {
    began: Instant,
    by_client: Mutex<HashMap<IpAddr, Allowance>>,
}

impl Default for Guesses {
    fn default() -> Guesses {
        Guesses { began: Instant::now(), by_client: Mutex::default() }
    }
}

impl Guesses {
    pub fn are_used_up(&self, client: IpAddr) -> bool {
        let (now, all) = (self.now(), self.lock());
        all.get(&key_in(&all, client)).is_some_and(|it| it.in_debt_until(now).is_some())
    }

    pub fn count(&self, client: IpAddr) {
        let (now, mut all) = (self.now(), self.lock());
        all.retain(|_, allowance| !allowance.is_full(now, RATE));
        let key = key_in(&all, client);
        all.entry(key).or_default().spend(now, RATE, 1);
    }

    fn now(&self) -> Tick {
        Tick(self.began.elapsed().as_millis() as i64)
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<IpAddr, Allowance>> {
        self.by_client.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn key_in(all: &HashMap<IpAddr, Allowance>, client: IpAddr) -> IpAddr {
    // One machine can take any address of its IPv6 network.
    let key = match client {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        IpAddr::V4(_) => client,
    };
    if all.len() < MAX_CLIENTS || all.contains_key(&key) { key } else { [0; 4].into() }
}
