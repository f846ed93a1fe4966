//! Giving freed memory back to the system.
//!
//! glibc keeps what a storm or a reload has freed: after 66,000 notifications, some 25 MB for
//! good. Only its own C functions change that, which is the need for `unsafe` here. Other
//! allocators give memory back by themselves.
#![allow(unsafe_code)]

use crate::time::{Span, Tick};

/// How often the process's size is checked.
const CHECK_EVERY: Span = Span::seconds(5);
const LONGEST_WAIT: Span = Span::minutes(5);
const GROWTH_PAGES: u64 = 256;

/// Trimming walks the whole heap, which costs as much as hundreds of readings. So it is done soon
/// after the process has grown, and from then on ever more seldom.
#[derive(Default)]
pub struct Trimmer {
    next_check: Option<Tick>,
    /// When it last trimmed, and how long it waits from then.
    last: Option<(Tick, Span)>,
    /// The resident pages that were left then.
    pages: u64,
}

impl Trimmer {
    pub fn trim_if_due(&mut self, now: Tick) {
        if now < *self.next_check.get_or_insert(now + Span::seconds(1)) {
            return;
        }
        self.next_check = Some(now + CHECK_EVERY);
        let wait = match self.last.filter(|_| resident_pages() < self.pages + GROWTH_PAGES) {
            None => CHECK_EVERY,
            Some((at, wait)) if now >= at + wait => Span(2 * wait.0).min(LONGEST_WAIT),
            Some(_) => return,
        };
        trim();
        (self.last, self.pages) = (Some((now, wait)), resident_pages());
    }
}

fn resident_pages() -> u64 {
    let sizes = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
    sizes.split(' ').nth(1).and_then(|pages| pages.parse().ok()).unwrap_or_default()
}

/// Makes large blocks go straight back to the system. Unless their size is set, glibc raises it
/// whenever such a block is freed, and then keeps twice as much.
pub fn keep_no_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and locks the allocator itself.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10)
    };
}

/// Gives back the whole pages that are free.
pub fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and locks the allocator itself.
    unsafe {
        libc::malloc_trim(0)
    };
}
